/* The daemon's end of one plugin. Its host process is probed at intervals, and restarted with back-off. A
 * plugin that discovers apart has a second, for the calls that jobs wait on. */
#pragma once

#include "config/config.h"
#include "loop/worker.h"

enum plugin_state {
    PLUGIN_STARTING, /* until its first discovery ends, either way */
    PLUGIN_READY,
    PLUGIN_FAILED,
    PLUGIN_DORMANT, /* it has no hardware: no process between probes, but its guards stand */
    PLUGIN_RETIRED,
};

struct plugin;

/* Called when it has registered, discovered or failed. `devices` comes only with a discovery. */
typedef void plugin_observer(struct plugin *plugin, const json_t *devices, void *userdata);

struct plugin_setup {
    sd_event *event;
    const struct config *config;
    const char *host_program;
    bool enforced;
    plugin_observer *observe;
    void *userdata;
    const char *state_directory;
};

struct plugin {
    struct plugin_setup setup;
    const struct plugin_entry *entry;

    enum plugin_state state;
    char *problem;
    char *logged_problem;
    bool misconfigured; /* it refused its settings the first time; `problem` has the file and line */
    bool no_hardware;
    bool has_offered; /* devices, since the daemon started */

    bool registered;
    char resource[RESOURCE_NAME_MAX];
    struct buffer guards;         /* of struct node_range */
    struct buffer rejected_nodes; /* likewise: of devices that could not be listed, which stay denied */
    struct buffer idle_env;       /* for jobs that hold none of its devices */
    bool has_allocated, has_released, has_choose, has_program, has_read_image, has_describe_container;
    bool discovers_apart, allocates_all;
    char *bitstream_suffix;

    struct worker *monitor; /* where it discovers */
    struct worker *servant; /* where it never does */
    sd_event_source *next_probe;
    uint64_t backoff_usec;
    uint64_t read_usec; /* for idle.c: the uptime at its last report */
    bool is_probing;
    bool probe_is_stale; /* something has happened since the one under way began */
};

/* The observer is not called before this returns. */
struct plugin *plugin_new(const struct plugin_setup *setup, const struct plugin_entry *entry);
void plugin_doze(struct plugin *plugin);
/* Ends its process for good. */
void plugin_retire(struct plugin *plugin);
void plugin_free(struct plugin *plugin);

/* These take `request`. The handler is called exactly once, and never before they return. */
void plugin_call(struct plugin *plugin, json_t *request, worker_reply_handler *handle, void *userdata);
/* For a call that may use nothing from discovery, whatever the plugin says of its others. */
void plugin_call_apart(struct plugin *plugin, json_t *request, worker_reply_handler *handle, void *userdata);

/* Has it discover, afresh if it is at it now. */
void plugin_probe(struct plugin *plugin);
/* The same in a moment, so that a burst of causes makes one. */
void plugin_probe_soon(struct plugin *plugin);
/* Probes, and calls the handler when that has ended. */
void plugin_await_probe(struct plugin *plugin, worker_reply_handler *handle, void *userdata);

/* A host for one long call, which is the caller's to free. The plugin is opened in it only if `opens`. */
struct worker *plugin_new_worker(const struct plugin *plugin, bool opens, struct worker_observer observer);

/* What a host is sent first. */
json_t *plugin_open_request(const struct plugin *plugin);
