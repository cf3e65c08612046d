/* The state of allot-plugin-host, and what its files share. */
#pragma once

#include "base/error.h"
#include "plugin-host/lookout.h"
#include "protocol/json.h"

#include <allot/plugin.h>
#include <stdatomic.h>

struct host {
    struct allot_host public;
    struct allot_plugin plugin;
    void *state;
    bool is_open;
    struct buffer options; /* of struct option */
    char *config_dir;
    char *state_dir;
    char *rejected_option;
    atomic_bool is_woken; /* the daemon has been asked for a discovery that has not begun */
    struct buffer output; /* of the last program that was run */
    bool shows_progress;
    struct node_watches lookout;
    json_t *cdi_cache;
};

/* main.c. Any thread may send. Takes `message`. */
int host_send(json_t *message);

/* services.c */
/* Loads the plugin, and readies `public` for it. */
int host_load(struct host *host, const json_t *request, struct allot_error *err);

/* tools.c */
/* Moves into the cgroup that the request names, if any, so that all that we start can be ended. */
int host_confine_tools(const json_t *request, struct allot_error *err);
int host_run(const struct allot_host *public, const char *const *argv, const char *input,
             const char **ret_output, struct allot_error *err);

/* calls.c */
int host_dispatch(struct host *host, const json_t *request, json_t *reply, struct allot_error *err);
