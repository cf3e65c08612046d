#include "isolate/filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#define OWN_PREFIX "allot_"
#define JOB_PROGRAM_NAME OWN_PREFIX "devices"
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

static struct span span_of(const struct node_range *range)
{
    uint64_t type = range->type == 'b' ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR;
    uint64_t base = type << TYPE_SHIFT | (uint64_t)range->major << MAJOR_SHIFT;

    return (struct span){base | range->first_minor, base | range->last_minor};
}

static void sorted_spans(const struct buffer *ranges, struct buffer *spans)
{
    VECTOR_FOREACH(const struct node_range, range, ranges) {
        struct span span = span_of(range);

        buffer_append(spans, &span, sizeof span);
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
    SCRATCH = BPF_REG_3,
    /* A call to the kernel keeps these. */
    KEPT_CONTEXT = BPF_REG_6,
    USER = BPF_REG_7,
    GROUP = BPF_REG_8
};

static void emit_return(struct buffer *program, bool allow)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, RESULT, 0, 0, allow);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Three instructions. */
static void emit_skip_if_device(struct buffer *program, uint8_t comparison, uint64_t bound, int16_t skipped)
{
    // NOLINTNEXTLINE(misc-redundant-expression): two of the three are zero
    emit(program, BPF_LD | BPF_DW | BPF_IMM, SCRATCH, 0, 0, (int32_t)(uint32_t)bound);
    emit(program, 0, 0, 0, 0, (int32_t)(bound >> 32));
    emit(program, BPF_JMP | comparison | BPF_X, DEVICE, SCRATCH, skipped, 0);
}

static void emit_return_if_below(struct buffer *program, uint64_t bound, bool allow)
{
    emit_skip_if_device(program, BPF_JGE, bound, 2);
    emit_return(program, allow);
}

static void emit_load_field(struct buffer *program, size_t offset, int32_t shift)
{
    emit(program, BPF_LDX | BPF_MEM | BPF_W, SCRATCH, CONTEXT, (int16_t)offset, 0);
    emit(program, BPF_ALU64 | BPF_LSH | BPF_K, SCRATCH, 0, 0, shift);
    emit(program, BPF_ALU64 | BPF_OR | BPF_X, DEVICE, SCRATCH, 0, 0);
}

static void emit_find_device(struct buffer *program)
{
    /* access(F_OK) comes with no access bits. Knowing that a node exists is not using it. */
    emit(program, BPF_LDX | BPF_MEM | BPF_W, DEVICE, CONTEXT,
         offsetof(struct bpf_cgroup_dev_ctx, access_type), 0);
    emit_return_if_below(program, 1 << 16, true);

    /* The shift drops the access bits, which leaves the type. */
    emit(program, BPF_ALU64 | BPF_LSH | BPF_K, DEVICE, 0, 0, TYPE_SHIFT);
    emit_load_field(program, offsetof(struct bpf_cgroup_dev_ctx, major), MAJOR_SHIFT);
    emit_load_field(program, offsetof(struct bpf_cgroup_dev_ctx, minor), 0);
}

static void emit_verdict(struct buffer *program, const struct buffer *denied)
{
    VECTOR_FOREACH(const struct span, span, denied) {
        emit_return_if_below(program, span->first, true);
        emit_return_if_below(program, span->last + 1, false);
    }
    emit_return(program, true);
}

/* The real ids, as the first user namespace sees them, so neither a setuid program nor a container's root
 * passes for another. */
static void emit_find_caller(struct buffer *program)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_X, KEPT_CONTEXT, CONTEXT, 0, 0);
    emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_uid_gid);
    emit(program, BPF_ALU | BPF_MOV | BPF_X, USER, RESULT, 0, 0);
    emit(program, BPF_ALU64 | BPF_RSH | BPF_K, RESULT, 0, 0, 32);
    emit(program, BPF_ALU | BPF_MOV | BPF_X, GROUP, RESULT, 0, 0);
    emit(program, BPF_ALU64 | BPF_MOV | BPF_X, CONTEXT, KEPT_CONTEXT, 0, 0);
}

static void emit_allow_ids(struct buffer *program, uint8_t which, const struct buffer *ids)
{
    VECTOR_FOREACH(const uint32_t, id, ids) {
        emit(program, BPF_JMP32 | BPF_JNE | BPF_K, which, 0, 2, (int32_t)*id);
        emit_return(program, true);
    }
}

static void emit_allow_loan(struct buffer *program, const struct filter_loan *loan)
{
    struct span span = span_of(&loan->nodes);

    emit(program, BPF_JMP32 | BPF_JNE | BPF_K, USER, 0, 8, (int32_t)loan->uid);
    emit_skip_if_device(program, BPF_JLT, span.first, 5);
    emit_skip_if_device(program, BPF_JGT, span.last, 2);
    emit_return(program, true);
}

static int load_program(const struct buffer *program, const char *name, struct allot_error *err)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attributes.insns = (uintptr_t)program->data;
    attributes.insn_cnt = (uint32_t)(program->size / sizeof(struct bpf_insn));
    attributes.license = (uintptr_t)"Apache-2.0";
    snprintf(attributes.prog_name, sizeof attributes.prog_name, "%s", name);

    int fd = bpf(BPF_PROG_LOAD, &attributes);
    return fd < 0 ? error_set(err, errno, "cannot load a device filter") : fd;
}

/* The descriptor stays the cache's. */
static int cached_program(struct filter_cache *cache, const struct filter_rules *rules,
                          struct allot_error *err)
{
    auto_buffer struct buffer denied = {0}, program = {0};
    struct cached_filter *filter;

    find_denied(rules, &denied);
    HASH_FIND(hh, cache->filters, buffer_text(&denied), denied.size, filter);
    if (filter)
        return filter->fd;

    emit_find_device(&program);
    emit_verdict(&program, &denied);
    int fd = load_program(&program, JOB_PROGRAM_NAME, err);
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

/* Returns how many. With BPF_F_QUERY_EFFECTIVE, those of its ancestors too. */
static int list_programs(int cgroup_fd, uint32_t flags, uint32_t ret_ids[ATTACHED_MAX],
                         struct allot_error *err)
{
    union bpf_attr attributes;

    memset(&attributes, 0, sizeof attributes);
    attributes.query.target_fd = (uint32_t)cgroup_fd;
    attributes.query.attach_type = BPF_CGROUP_DEVICE;
    attributes.query.query_flags = flags;
    attributes.query.prog_ids = (uintptr_t)ret_ids;
    attributes.query.prog_cnt = ATTACHED_MAX;
    if (bpf(BPF_PROG_QUERY, &attributes) < 0)
        return error_set(err, errno, "cannot list the cgroup's device filters");
    return (int)attributes.query.prog_cnt;
}

static int open_program(uint32_t id, struct bpf_prog_info *ret_info)
{
    union bpf_attr attributes;

    memset(ret_info, 0, sizeof *ret_info);
    memset(&attributes, 0, sizeof attributes);
    attributes.prog_id = id;
    auto_close int fd = bpf(BPF_PROG_GET_FD_BY_ID, &attributes);
    attributes.info.bpf_fd = (uint32_t)fd;
    attributes.info.info = (uintptr_t)ret_info;
    attributes.info.info_len = sizeof *ret_info;
    return fd < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &attributes) < 0 ? error_code(errno) : take_fd(&fd);
}

static int open_named_program(int cgroup_fd, uint32_t flags, const char *name, struct allot_error *err)
{
    uint32_t ids[ATTACHED_MAX] = {};
    int count = list_programs(cgroup_fd, flags, ids, err);

    for (int i = 0; i < count; i++) {
        struct bpf_prog_info info;
        auto_close int fd = open_program(ids[i], &info);

        if (fd >= 0 && strcmp(info.name, name) == 0)
            return take_fd(&fd);
    }
    return count < 0 ? count : error_say(err, ENODATA, "the cgroup has lost its device filter");
}

static int open_attached_program(int cgroup_fd, const char *name, struct allot_error *err)
{
    return open_named_program(cgroup_fd, 0, name, err);
}

/* In one step with the removal of `old_fd`, unless that is -ENODATA. */
static int attach_program(int cgroup_fd, int program_fd, int old_fd, struct allot_error *err)
{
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

int filter_attach(struct filter_cache *cache, int cgroup_fd, const struct filter_rules *rules, bool replace,
                  struct allot_error *err)
{
    int program_fd = cached_program(cache, rules, err);
    if (program_fd < 0)
        return program_fd;

    auto_close int old_fd = replace ? open_attached_program(cgroup_fd, JOB_PROGRAM_NAME, err) : -ENODATA;
    return attach_program(cgroup_fd, program_fd, old_fd, err);
}

bool filter_confines_a_job(int cgroup_fd)
{
    struct allot_error unused;
    auto_close int fd = open_named_program(cgroup_fd, BPF_F_QUERY_EFFECTIVE, JOB_PROGRAM_NAME, &unused);

    return fd != -ENODATA;
}

int filter_copy_others(int from_fd, int to_fd, struct allot_error *err)
{
    uint32_t ids[ATTACHED_MAX] = {};
    int count = list_programs(from_fd, BPF_F_QUERY_EFFECTIVE, ids, err), r = count < 0 ? count : 0;

    for (int i = 0; r == 0 && i < count; i++) {
        struct bpf_prog_info info;
        auto_close int fd = open_program(ids[i], &info);

        if (fd < 0)
            r = error_set(err, fd, "cannot open a device filter");
        else if (strncmp(info.name, OWN_PREFIX, strlen(OWN_PREFIX)) != 0)
            r = attach_program(to_fd, fd, -ENODATA, err);
    }
    return r;
}

int filter_attach_for_logins(int cgroup_fd, const char *name, const struct login_rules *rules,
                             struct buffer *attached, struct allot_error *err)
{
    auto_buffer struct buffer denied = {0}, program = {0};

    find_denied(&(struct filter_rules){rules->managed}, &denied);
    emit_find_caller(&program);
    emit_allow_ids(&program, USER, &rules->users);
    emit_allow_ids(&program, GROUP, &rules->groups);
    emit_find_device(&program);
    VECTOR_FOREACH(const struct filter_loan, loan, &rules->loans)
        emit_allow_loan(&program, loan);
    emit_verdict(&program, &denied);

    auto_close int old_fd = open_attached_program(cgroup_fd, name, err);
    if (old_fd >= 0 && buffer_equal(attached, program.data, program.size))
        return 0;

    auto_close int program_fd = load_program(&program, name, err);
    int r = program_fd < 0 ? program_fd : attach_program(cgroup_fd, program_fd, old_fd, err);
    if (r == 0)
        buffer_assign(attached, program.data, program.size);
    return r;
}

bool filter_is_attached(int cgroup_fd, const char *name)
{
    struct allot_error unused;
    auto_close int fd = open_attached_program(cgroup_fd, name, &unused);

    return fd >= 0;
}

int filter_detach(int cgroup_fd, const char *name, struct allot_error *err)
{
    auto_close int fd = open_attached_program(cgroup_fd, name, err);
    if (fd < 0)
        return fd == -ENODATA ? 0 : fd;

    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.target_fd = (uint32_t)cgroup_fd;
    attributes.attach_bpf_fd = (uint32_t)fd;
    attributes.attach_type = BPF_CGROUP_DEVICE;
    return bpf(BPF_PROG_DETACH, &attributes) < 0 ? error_set(err, errno, "cannot remove a device filter") : 0;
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
