#include "isolate/filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "model/machine.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#define PROGRAM_NAME "allot_devices"
#define CACHED_MAX 256
#define ATTACHED_MAX 64

/* Devices as points on one line, type then major then minor, so that rules become sorted disjoint spans. */
#define TYPE_SHIFT 48
#define MAJOR_SHIFT 32

struct span {
    uint64_t first;
    uint64_t last;
};

struct cached_filter {
    struct buffer denied; /* of struct span */
    int fd;
    UT_hash_handle hh;
};

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
}

static int compare_spans(const void *a, const void *b)
{
    const struct span *left = a, *right = b;

    return (left->first > right->first) - (left->first < right->first);
}

static void sorted_spans(const struct buffer *ranges, struct buffer *spans)
{
    VECTOR_FOREACH(const struct node_range, range, ranges) {
        uint64_t type = range->type == 'b' ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR;
        uint64_t base = type << TYPE_SHIFT | (uint64_t)range->major << MAJOR_SHIFT;

        buffer_append(spans, &(struct span){base | range->first_minor, base | range->last_minor},
                      sizeof(struct span));
    }
    if (spans->size > 0)
        qsort(spans->data, spans->size / sizeof(struct span), sizeof(struct span), compare_spans);
}

/* Spans must come in order of their start. */
static void add_span(struct buffer *spans, struct span span)
{
    struct span *last = spans->size ? (struct span *)(void *)(spans->data + spans->size) - 1 : NULL;

    if (!last || span.first > last->last + 1)
        buffer_append(spans, &span, sizeof span);
    else if (span.last > last->last)
        last->last = span.last;
}

static void find_denied(const struct filter_rules *rules, struct buffer *denied)
{
    auto_buffer struct buffer managed = {0}, merged = {0}, granted = {0};

    sorted_spans(&rules->managed, &managed);
    sorted_spans(&rules->granted, &granted);
    VECTOR_FOREACH(const struct span, span, &managed)
        add_span(&merged, *span);

    VECTOR_FOREACH(struct span, rest, &merged) {
        VECTOR_FOREACH(const struct span, hole, &granted) {
            if (hole->last < rest->first || hole->first > rest->last)
                continue;
            if (hole->first > rest->first)
                add_span(denied, (struct span){rest->first, hole->first - 1});
            rest->first = hole->last + 1;
        }
        if (rest->first <= rest->last)
            add_span(denied, *rest);
    }
}

static void emit(struct buffer *program, uint8_t code, uint8_t to, uint8_t from, int16_t offset,
                 int32_t value)
{
    buffer_append(program, &(struct bpf_insn){code, to, from, offset, value}, sizeof(struct bpf_insn));
}

enum {
    RESULT = BPF_REG_0,
    CONTEXT = BPF_REG_1,
    DEVICE = BPF_REG_2,
    SCRATCH = BPF_REG_3
};

static void emit_return(struct buffer *program, bool allow)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, RESULT, 0, 0, allow);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void emit_return_if_below(struct buffer *program, uint64_t bound, bool allow)
{
    // NOLINTNEXTLINE(misc-redundant-expression): two of the three are zero
    emit(program, BPF_LD | BPF_DW | BPF_IMM, SCRATCH, 0, 0, (int32_t)(uint32_t)bound);
    emit(program, 0, 0, 0, 0, (int32_t)(bound >> 32));
    emit(program, BPF_JMP | BPF_JGE | BPF_X, DEVICE, SCRATCH, 2, 0);
    emit_return(program, allow);
}

static void emit_load_field(struct buffer *program, size_t offset, int32_t shift)
{
    emit(program, BPF_LDX | BPF_MEM | BPF_W, SCRATCH, CONTEXT, (int16_t)offset, 0);
    emit(program, BPF_ALU64 | BPF_LSH | BPF_K, SCRATCH, 0, 0, shift);
    emit(program, BPF_ALU64 | BPF_OR | BPF_X, DEVICE, SCRATCH, 0, 0);
}

static int load_program(const struct buffer *denied, struct allot_error *err)
{
    auto_buffer struct buffer program = {0};

    /* access(F_OK) comes with no access bits. Knowing that a node exists is not using it. */
    emit(&program, BPF_LDX | BPF_MEM | BPF_W, DEVICE, CONTEXT,
         offsetof(struct bpf_cgroup_dev_ctx, access_type), 0);
    emit_return_if_below(&program, 1 << 16, true);

    /* The shift drops the access bits, which leaves the type. */
    emit(&program, BPF_ALU64 | BPF_LSH | BPF_K, DEVICE, 0, 0, TYPE_SHIFT);
    emit_load_field(&program, offsetof(struct bpf_cgroup_dev_ctx, major), MAJOR_SHIFT);
    emit_load_field(&program, offsetof(struct bpf_cgroup_dev_ctx, minor), 0);
    VECTOR_FOREACH(const struct span, span, denied) {
        emit_return_if_below(&program, span->first, true);
        emit_return_if_below(&program, span->last + 1, false);
    }
    emit_return(&program, true);

    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attributes.insns = (uintptr_t)program.data;
    attributes.insn_cnt = (uint32_t)(program.size / sizeof(struct bpf_insn));
    attributes.license = (uintptr_t) "Apache-2.0";
    memcpy(attributes.prog_name, PROGRAM_NAME, sizeof PROGRAM_NAME);

    int fd = bpf(BPF_PROG_LOAD, &attributes);
    return fd < 0 ? error_set(err, errno, "cannot load a device filter") : fd;
}

/* The descriptor stays the cache's. */
static int cached_program(struct filter_cache *cache, const struct filter_rules *rules,
                          struct allot_error *err)
{
    auto_buffer struct buffer denied = {0};
    struct cached_filter *filter;

    find_denied(rules, &denied);
    HASH_FIND(hh, cache->filters, buffer_text(&denied), denied.size, filter);
    if (filter)
        return filter->fd;

    int fd = load_program(&denied, err);
    if (fd < 0)
        return fd;
    if (HASH_COUNT(cache->filters) == CACHED_MAX)
        filter_cache_clear(cache);
    filter = must_calloc(1, sizeof *filter);
    filter->fd = fd;
    buffer_append(&filter->denied, denied.data, denied.size);
    HASH_ADD_KEYPTR(hh, cache->filters, buffer_text(&filter->denied), filter->denied.size, filter);
    return fd;
}

static int open_attached_program(int cgroup_fd, struct allot_error *err)
{
    uint32_t ids[ATTACHED_MAX];
    union bpf_attr attributes;

    memset(&attributes, 0, sizeof attributes);
    attributes.query.target_fd = (uint32_t)cgroup_fd;
    attributes.query.attach_type = BPF_CGROUP_DEVICE;
    attributes.query.prog_ids = (uintptr_t)ids;
    attributes.query.prog_cnt = ATTACHED_MAX;
    if (bpf(BPF_PROG_QUERY, &attributes) < 0)
        return error_set(err, errno, "cannot list the cgroup's device filters");

    for (uint32_t i = 0, count = attributes.query.prog_cnt; i < count; i++) {
        struct bpf_prog_info info;

        memset(&info, 0, sizeof info);
        memset(&attributes, 0, sizeof attributes);
        attributes.prog_id = ids[i];
        auto_close int fd = bpf(BPF_PROG_GET_FD_BY_ID, &attributes);
        attributes.info.bpf_fd = (uint32_t)fd;
        attributes.info.info = (uintptr_t)&info;
        attributes.info.info_len = sizeof info;
        if (fd >= 0 && bpf(BPF_OBJ_GET_INFO_BY_FD, &attributes) == 0 && strcmp(info.name, PROGRAM_NAME) == 0)
            return take_fd(&fd);
    }
    return error_say(err, ENODATA, "the cgroup has lost its device filter");
}

int filter_attach(struct filter_cache *cache, int cgroup_fd, const struct filter_rules *rules, bool replace,
                  struct allot_error *err)
{
    int program_fd = cached_program(cache, rules, err);
    if (program_fd < 0)
        return program_fd;

    auto_close int old_fd = replace ? open_attached_program(cgroup_fd, err) : -ENODATA;
    if (old_fd < 0 && old_fd != -ENODATA)
        return old_fd;

    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.target_fd = (uint32_t)cgroup_fd;
    attributes.attach_bpf_fd = (uint32_t)program_fd;
    attributes.attach_type = BPF_CGROUP_DEVICE;
    attributes.attach_flags = BPF_F_ALLOW_MULTI;
    if (old_fd >= 0) {
        attributes.attach_flags |= BPF_F_REPLACE;
        attributes.replace_bpf_fd = (uint32_t)old_fd;
    }
    return bpf(BPF_PROG_ATTACH, &attributes) < 0 ? error_set(err, errno, "cannot attach a device filter") : 0;
}

void filter_rules_done(struct filter_rules *rules)
{
    buffer_clear(&rules->managed);
    buffer_clear(&rules->granted);
}

void filter_cache_clear(struct filter_cache *cache)
{
    struct cached_filter *filter = cache->filters;

    HASH_CLEAR(hh, cache->filters);
    while (filter) {
        struct cached_filter *next = filter->hh.next;

        close(filter->fd);
        buffer_clear(&filter->denied);
        free(filter);
        filter = next;
    }
}
