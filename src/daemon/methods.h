/* The methods of io.allot. Each replies or defers, and returns 0; or returns an error for the caller. */
#pragma once

#include "daemon/parameters.h"
#include "daemon/server.h"

/* The call cannot be judged yet, and is tried again after each turn. */
#define METHOD_LATER 1

typedef int method_handler(struct connection *connection, json_t *parameters, struct allot_error *err);

method_handler method_submit, method_run, method_acquire, method_hold, method_retry, method_cancel_all;
method_handler method_release, method_wait, method_wait_all, method_cancel, method_show, method_list_jobs,
    method_open_log;
method_handler method_update, method_list_queues, method_reload;
method_handler method_list_devices, method_drain, method_resume, method_get_machine, method_get_topology;
method_handler method_exec, method_attach, method_add_container;
method_handler method_list_runs, method_get_report, method_watch;
method_handler method_get_yarn, method_start_yarn_agent;
method_handler method_get_pool, method_claim, method_list_claims;
method_handler method_get_runtime_spec;

struct submission;

/* Admits it, and has the caller answered. May take its job and command. */
int methods_create_job(struct connection *connection, struct submission *submission, struct allot_error *err);

/* Of struct device *: by plugin, since the table's own order shifts as each reports again. */
void methods_list_in_order(const struct daemon *daemon, struct buffer *devices);

/* Whether the descriptor that came with the call is one. */
bool methods_has_lifeline(const struct connection *connection);

/* Who cancelled it, as its reason. The caller's to free. */
char *methods_cancel_reason(const struct connection *connection, const struct job *job);

/* When the daemon stops. */
void methods_abandon_reload(struct daemon *daemon);

enum job_right {
    RIGHT_TO_MANAGE, /* which its queue's admins have too */
    RIGHT_OF_OWNER,
};

/* Loads a job as last saved, if the caller is its owner or an admin. `action` completes "may ...". */
int methods_load_own_job(const struct connection *connection, uint64_t id, enum job_right right,
                         const char *action, struct job *ret_job, struct allot_error *err);
