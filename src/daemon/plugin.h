/* The daemon's end of one plugin. Its host process is given a deadline for each call, probed at intervals,
 * and restarted with back-off; there is never more than one of it. */
#pragma once

#include "config/config.h"
#include "protocol/stream.h"

#include <systemd/sd-event.h>

enum plugin_state {
    PLUGIN_STARTING, /* until its first discovery ends, either way */
    PLUGIN_READY,
    PLUGIN_FAILED,
    PLUGIN_DORMANT, /* it has no hardware: no process between probes, but its guards stand */
    PLUGIN_RETIRED,
};

struct plugin;
struct plugin_call;

/* Called when it has registered, discovered or failed. `devices` comes only with a discovery. */
typedef void plugin_observer(struct plugin *plugin, const json_t *devices, void *userdata);
/* `reply` is NULL on failure, with the cause in `problem`. */
typedef void plugin_reply_handler(const json_t *reply, const char *problem, void *userdata);

struct plugin_setup {
    sd_event *event;
    const struct config *config;
    const char *host_program;
    bool enforced;
    plugin_observer *observe;
    void *userdata;
};

struct plugin {
    struct plugin_setup setup;
    const struct plugin_entry *entry;

    enum plugin_state state;
    char *problem;
    char *logged_problem;
    bool misconfigured; /* it refused its settings the first time; `problem` has the file and line */
    bool no_hardware;

    bool registered;
    char resource[RESOURCE_NAME_MAX];
    struct buffer guards;         /* of struct node_range */
    struct buffer rejected_nodes; /* likewise: of devices that could not be listed, which stay denied */
    struct buffer idle_env;       /* for jobs that hold none of its devices */
    bool has_allocated, has_released, has_choose;

    struct stream stream;
    sd_event_source *replies;
    int pidfd;
    sd_event_source *deadline;
    sd_event_source *next_probe;
    uint64_t backoff_usec;
    struct plugin_call *calls; /* the first is in flight if there is a deadline */
};

/* The observer is not called before this returns. */
struct plugin *plugin_new(const struct plugin_setup *setup, const struct plugin_entry *entry);
void plugin_doze(struct plugin *plugin);
/* Ends its process for good. */
void plugin_retire(struct plugin *plugin);
void plugin_free(struct plugin *plugin);

/* Takes `request`. The handler is called exactly once, and never before this returns. */
void plugin_call(struct plugin *plugin, json_t *request, plugin_reply_handler *handle, void *userdata);
/* Queues a discovery, unless one is queued. */
void plugin_probe(struct plugin *plugin);

/* Appends the node ranges that a host sent. */
void plugin_read_ranges(const json_t *ranges, struct buffer *nodes);
