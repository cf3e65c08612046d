/*
 * Xid and ECC errors, which the driver tells once, as they happen. Each GPU has a thread and an event set of
 * its own, because one lost GPU spoils every wait on a set that it is in. They last as long as the process.
 */
#pragma once

#include "facts.h"
#include "settings.h"

/* The event is not pinned on one instance. */
#define ANY_INSTANCE 0xFFFFFFFFU

struct incident {
    unsigned gpu_instance;
    unsigned compute_instance;
    char text[96];
};

struct watcher;

struct events {
    const struct allot_host *host;
    const struct nvml *nvml;
    const struct settings *settings;
    struct watcher *watchers;
};

/* For a GPU that has just answered. Safe to repeat. */
void events_watch(struct events *events, const struct gpu_facts *facts);

/* Hands over, as a buffer of struct incident, the fatal events that the GPU has had since the last call. */
struct buffer events_take(struct events *events, const struct gpu_facts *facts);
