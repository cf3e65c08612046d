#include "events.h"

#include "base/alloc.h"
#include "task.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define WAIT_MSEC 10000
#define RETRY_SECONDS 1

#define XID_DOUBLE_BIT_ECC 48
#define XID_RECOVERY_ACTION_CHANGED 154

struct watcher {
    struct watcher *next;
    const struct events *events;
    char uuid[NVML_UUID_SIZE];
    struct nvml_device *_Atomic handle;
    struct task task;

    pthread_mutex_t lock;
    struct buffer incidents; /* of struct incident, one at most for each instance */
};

static const char *meaning_of(unsigned long long xid)
{
    switch (xid) {
    case XID_DOUBLE_BIT_ECC:
        return "double-bit ECC error";
    case 64:
        return "bad memory could not be remapped";
    case 74:
        return "NVLink error";
    case 79:
        return "it has fallen off the bus";
    case 95:
        return "uncontained memory error";
    case 119:
    case 120:
        return "its firmware has failed";
    default:
        return "look for NVRM in the kernel's log";
    }
}

/* Returns whether it is news. The first error stands, as the likely cause of those that follow. */
static bool record(struct watcher *watcher, const struct incident *incident)
{
    bool is_news = true;

    pthread_mutex_lock(&watcher->lock);
    VECTOR_FOREACH(const struct incident, known, &watcher->incidents)
        is_news &= known->gpu_instance != incident->gpu_instance ||
                   known->compute_instance != incident->compute_instance;
    if (is_news)
        buffer_append(&watcher->incidents, incident, sizeof *incident);
    pthread_mutex_unlock(&watcher->lock);
    return is_news;
}

/* Returns whether it calls for a check now. */
static bool consider(struct watcher *watcher, const struct nvml_event *event)
{
    unsigned long long xid = event->type == NVML_EVENT_DOUBLE_BIT_ECC ? XID_DOUBLE_BIT_ECC : event->xid;
    struct incident incident = {event->gpu_instance, event->compute_instance};

    if (xid >= XIDS || !watcher->events->settings->is_fatal_xid[xid])
        return xid == XID_RECOVERY_ACTION_CHANGED;
    snprintf(incident.text, sizeof incident.text, "Xid %llu: %s", xid, meaning_of(xid));
    return record(watcher, &incident);
}

/* Returns when the set has failed. */
static void follow(struct watcher *watcher, struct nvml_event_set *set)
{
    const struct events *events = watcher->events;

    for (;;) {
        struct nvml_event event = {.gpu_instance = ANY_INSTANCE, .compute_instance = ANY_INSTANCE};

        nvml_status status = events->nvml->await_event(set, &event, WAIT_MSEC);
        if (status == NVML_GPU_IS_LOST || (status == NVML_OK && consider(watcher, &event)))
            events->host->wake(events->host);
        if (status != NVML_OK && status != NVML_TIMEOUT)
            return;
    }
}

static nvml_status subscribe_and_follow(struct watcher *watcher)
{
    const struct nvml *nvml = watcher->events->nvml;
    struct nvml_device *device = watcher->handle;
    struct nvml_event_set *set = NULL;
    unsigned long long types = 0;

    nvml_status status = NVML_TRY(nvml->get_event_types, device, &types);
    types &= NVML_EVENT_XID | NVML_EVENT_DOUBLE_BIT_ECC;
    if (status == NVML_OK)
        status = types && nvml->await_event ? NVML_TRY(nvml->create_event_set, &set) : NVML_NOT_SUPPORTED;
    if (status != NVML_OK)
        return status;

    status = NVML_TRY(nvml->register_events, device, types, set);
    if (status == NVML_OK)
        follow(watcher, set);
    NVML_TRY(nvml->free_event_set, set);
    return status;
}

/* Ends if it cannot subscribe, and is started again when the GPU next answers. */
static void *watch(void *argument)
{
    while (subscribe_and_follow(argument) == NVML_OK)
        sleep(RETRY_SECONDS);
    return NULL;
}

static struct watcher *find_watcher(const struct events *events, const struct gpu_facts *facts)
{
    struct watcher *watcher = events->watchers;

    while (watcher && strcmp(watcher->uuid, facts->unit.uuid) != 0)
        watcher = watcher->next;
    return watcher;
}

void events_watch(struct events *events, const struct gpu_facts *facts)
{
    struct watcher *watcher = find_watcher(events, facts);

    if (!watcher) {
        watcher = must_calloc(1, sizeof *watcher);
        watcher->next = events->watchers;
        watcher->events = events;
        memcpy(watcher->uuid, facts->unit.uuid, sizeof watcher->uuid);
        pthread_mutex_init(&watcher->lock, NULL);
        events->watchers = watcher;
    }
    watcher->handle = facts->handle;
    if (task_join(&watcher->task, 0))
        task_start(&watcher->task, watch, watcher);
}

struct buffer events_take(struct events *events, const struct gpu_facts *facts)
{
    struct watcher *watcher = find_watcher(events, facts);
    struct buffer incidents = {0};

    if (watcher) {
        pthread_mutex_lock(&watcher->lock);
        incidents = watcher->incidents;
        watcher->incidents = (struct buffer){0};
        pthread_mutex_unlock(&watcher->lock);
    }
    return incidents;
}
