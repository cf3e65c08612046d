#include "links.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "task.h"

#include <stdatomic.h>
#include <sys/param.h>

struct path {
    struct path *next;
    char addresses[2][PCI_ADDRESS_SIZE];
    atomic_uint score; /* 0 until it is known */
    bool is_awaited;   /* its task has not yet had its time */

    struct task task;
    const struct nvml *nvml;
    struct nvml_device *ends[2];
};

static unsigned score_of(unsigned path)
{
    switch (path) {
    case NVML_PATH_BOARD:
        return ALLOT_LINK_BOARD;
    case NVML_PATH_SWITCH:
        return ALLOT_LINK_SWITCH;
    case NVML_PATH_SWITCHES:
        return ALLOT_LINK_SWITCHES;
    case NVML_PATH_HOST_BRIDGE:
        return ALLOT_LINK_HOST_BRIDGE;
    case NVML_PATH_NODE:
        return ALLOT_LINK_NODE;
    case NVML_PATH_SYSTEM:
        return ALLOT_LINK_SYSTEM;
    default:
        return 0;
    }
}

static void *read_path(void *argument)
{
    struct path *path = argument;
    unsigned kind;

    if (NVML_TRY(path->nvml->get_path, path->ends[0], path->ends[1], &kind) == NVML_OK)
        path->score = score_of(kind);
    return NULL;
}

static struct path *path_between(struct links *links, const struct gpu_facts *a, const struct gpu_facts *b)
{
    for (struct path *path = links->paths; path; path = path->next)
        if (strcmp(path->addresses[0], a->pci_address) == 0 &&
            strcmp(path->addresses[1], b->pci_address) == 0)
            return path;

    struct path *path = must_calloc(1, sizeof *path);
    memcpy(path->addresses[0], a->pci_address, PCI_ADDRESS_SIZE);
    memcpy(path->addresses[1], b->pci_address, PCI_ADDRESS_SIZE);
    path->next = links->paths;
    links->paths = path;
    return path;
}

static void ask_for_path(struct links *links, const struct nvml *nvml, const struct gpu_facts *a,
                         const struct gpu_facts *b)
{
    struct path *path = path_between(links, a, b);

    if (!task_join(&path->task, 0) || path->score > 0 || !a->pci_address[0] || !b->pci_address[0])
        return;
    path->nvml = nvml;
    path->ends[0] = a->handle;
    path->ends[1] = b->handle;
    path->is_awaited = task_start(&path->task, read_path, path) == 0;
}

static void await_paths(struct links *links, uint64_t deadline_usec)
{
    for (struct path *path = links->paths; path; path = path->next) {
        task_join(&path->task, path->is_awaited ? deadline_usec : 0);
        path->is_awaited = false;
    }
}

static unsigned count_links_to(const struct gpu_facts *from, const struct gpu_facts *to)
{
    unsigned count = 0;

    STRINGS_FOREACH(peer, &from->link_peers)
        count += strcmp(peer, to->pci_address) == 0;
    return count;
}

/* A machine's NVSwitches make one fabric, through which a pair gets all the links of its poorer end. */
static unsigned count_nvlinks(const struct gpu_facts *a, const struct gpu_facts *b)
{
    if (a->is_in_mig_mode || b->is_in_mig_mode)
        return 0;
    return MIN(count_links_to(a, b), count_links_to(b, a)) + MIN(a->n_switch_links, b->n_switch_links);
}

static void list_devices(const struct gpu_facts *facts, struct buffer *ids)
{
    if (!facts->is_in_mig_mode)
        strings_add(ids, facts->unit.uuid);
    VECTOR_FOREACH(const struct instance, instance, &facts->instances)
        strings_add(ids, instance->unit.uuid);
}

static void link_devices(const struct gpu_facts *a, const struct gpu_facts *b, unsigned score,
                         struct allot_device_sink *sink)
{
    auto_buffer struct buffer ours = {0}, theirs = {0};

    list_devices(a, &ours);
    list_devices(b, &theirs);
    STRINGS_FOREACH(id, &ours)
        STRINGS_FOREACH(other_id, &theirs)
            if (score > 0 && (a != b || strcmp(id, other_id) < 0))
                sink->link(sink, id, other_id, score);
}

void links_report(struct links *links, const struct nvml *nvml, const struct buffer *gpus,
                  uint64_t timeout_usec, struct allot_device_sink *sink)
{
    VECTOR_FOREACH(const struct gpu_facts *, a, gpus)
        VECTOR_FOREACH(const struct gpu_facts *, b, gpus)
            if (a < b && count_nvlinks(*a, *b) == 0)
                ask_for_path(links, nvml, *a, *b);
    await_paths(links, steady_usec() + timeout_usec);

    VECTOR_FOREACH(const struct gpu_facts *, a, gpus) {
        link_devices(*a, *a, ALLOT_LINK_BOARD, sink);
        VECTOR_FOREACH(const struct gpu_facts *, b, gpus)
            if (a < b)
                link_devices(*a, *b,
                             ALLOT_LINK_DIRECT * count_nvlinks(*a, *b) ?: path_between(links, *a, *b)->score,
                             sink);
    }
}
