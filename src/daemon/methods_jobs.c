/* Looking at jobs, waiting for them and ending them. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/callers.h"
#include "daemon/jobs.h"
#include "daemon/lease.h"
#include "daemon/lifecycle.h"
#include "daemon/methods.h"
#include "daemon/pools.h"
#include "daemon/queues.h"
#include "daemon/views.h"
#include "isolate/cgroup.h"
#include "isolate/job_cgroup.h"
#include "sched/admission.h"

#include <inttypes.h>

static int read_id(json_t *parameters, struct parameter other, uint64_t *ret_id, struct allot_error *err)
{
    return parameters_read(parameters,
                           (struct parameter[]){{"id", PARAMETER_NUMBER, ret_id, true}, other, {0}}, err);
}

int methods_load_own_job(const struct connection *connection, uint64_t id, enum job_right right,
                         const char *action, struct job *ret_job, struct allot_error *err)
{
    int r = store_load_job(connection->daemon->store, &connection->daemon->machine, id, ret_job, err);

    const struct identity *caller = &connection->peer.identity;

    if (r == 0 && ret_job->uid != caller->uid && !caller->is_admin &&
        !(right == RIGHT_TO_MANAGE &&
          admission_may_manage(&connection->daemon->config->policy, caller, ret_job)))
        return error_say(err, EPERM, "job %" PRIu64 " is not yours; only its owner or an admin may %s", id,
                         action);
    return r;
}

int method_wait(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    bool for_start = false;
    uint64_t id;
    int r = read_id(parameters, (struct parameter){"start", PARAMETER_BOOLEAN, &for_start}, &id, err);

    if (r == 0)
        callers_follow(connection, for_start ? ROLE_WAIT_FOR_START : ROLE_WAIT, id);
    return r;
}

int method_wait_all(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    uint64_t except = 0;
    int r =
        parameters_read(parameters, (struct parameter[]){{"except", PARAMETER_NUMBER, &except}, {0}}, err);

    if (r == 0)
        callers_wait_for_all(connection, except);
    return r;
}

char *methods_cancel_reason(const struct connection *connection, const struct job *job)
{
    return connection->peer.identity.uid == job->uid
               ? must(strdup("cancelled by its owner"))
               : must_format("cancelled by an admin (uid %u)", connection->peer.identity.uid);
}

int method_cancel(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_job struct job job = {0};
    uint64_t id, grace_usec = DEFAULT_GRACE_USEC;

    int r = read_id(parameters, (struct parameter){"grace_usec", PARAMETER_DURATION, &grace_usec}, &id, err);
    if (r == 0)
        r = methods_load_own_job(connection, id, RIGHT_TO_MANAGE, "cancel it", &job, err);
    if (r < 0)
        return r;

    struct live_job *live = jobs_find(connection->daemon, id);
    auto_free char *reason = methods_cancel_reason(connection, &job);
    if (live && (r = pools_check_cancel(live, err)) < 0)
        return r;
    if (live)
        lifecycle_cancel(live, grace_usec, reason);
    callers_reply_when_saved(connection, json_object(), id);
    return 0;
}

int method_release(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_job struct job job = {0};
    uint64_t id;

    int r = read_id(parameters, (struct parameter){0}, &id, err);
    if (r == 0)
        r = methods_load_own_job(connection, id, RIGHT_OF_OWNER, "release it", &job, err);
    if (r < 0)
        return r;
    if (job.kind != JOB_LEASE)
        return error_say(err, EINVAL, "job %" PRIu64 " is not a lease; cancel it instead", id);
    /* An admin cannot stop the container, which would then run on while its devices are cleaned up. */
    if (job_is_claim(&job) && job.uid != connection->peer.identity.uid)
        return error_say(err, EPERM, "job %" PRIu64 " is a claim, which only %s can release", id, job.pool);

    struct live_job *live = jobs_find(connection->daemon, id);
    if (live && !job_state_is_final(live->job.state))
        lease_end(live, NULL);
    callers_reply_when_saved(connection, json_object(), 0);
    return 0;
}

static json_t *list_processes(const struct daemon *daemon, uint64_t id)
{
    auto_close int fd = job_cgroup_open(&daemon->tree, id);
    auto_buffer struct buffer pids = {0};
    if (fd < 0)
        return json_null();

    json_t *list = json_array();
    cgroup_list_processes(fd, &pids);
    VECTOR_FOREACH(const pid_t, pid, &pids)
        json_array_append_new(list, json_integer(*pid));
    return list;
}

static int add_private_details(struct daemon *daemon, const struct job *job, bool with_environment,
                               json_t *view, struct allot_error *err)
{
    auto_command struct job_command command = {0};
    int r = store_load_command(daemon->store, job->id, &command, err);
    if (r < 0)
        return r;

    auto_free char *output = NULL;
    if (command.output)
        output = command.output[0] == '/' ? must(strdup(command.output))
                                          : must_format("%s/%s", command.directory, command.output);
    else if (job->kind == JOB_BATCH)
        output = must_format("%s/%" PRIu64, daemon->logs.path, job->id);

    json_object_set_new(view, "directory", json_bytes(command.directory) ?: json_null());
    json_object_set_new(view, "output", json_bytes(output) ?: json_null());
    if (with_environment)
        json_object_set_new(view, "environment", json_from_strings(&command.environment));
    return 0;
}

int method_show(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_json json_t *reply = json_object();
    auto_job struct job job = {0};
    bool with_environment = false, with_estimate = false;
    uint64_t id = 0;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"id", PARAMETER_NUMBER, &id, true},
                                                 {"environment", PARAMETER_BOOLEAN, &with_environment},
                                                 {"estimate", PARAMETER_BOOLEAN, &with_estimate},
                                                 {0}},
                            err);
    if (r == 0)
        r = view_add_job(connection->daemon, id, true, reply, err);
    if (r < 0)
        return r;

    json_t *view = json_object_get(reply, "job");
    const struct live_job *live = with_estimate ? jobs_find(connection->daemon, id) : NULL;
    uint64_t estimate_usec = live ? queues_estimate_start(live) : 0;
    if (estimate_usec)
        json_object_set_new(view, "estimated_start_usec", json_integer((json_int_t)estimate_usec));
    if (json_object_get(view, "started_usec"))
        json_object_set_new(view, "pids", list_processes(connection->daemon, id));
    r = methods_load_own_job(connection, id, RIGHT_OF_OWNER, "read its environment", &job, err);
    if (r == 0)
        r = add_private_details(connection->daemon, &job, with_environment, view, err);
    if (r < 0 && (r != -EPERM || with_environment))
        return r;
    connection_reply(connection, take_pointer(&reply));
    return 0;
}

int method_open_log(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_job struct job job = {0};
    uint64_t id;

    int r = read_id(parameters, (struct parameter){0}, &id, err);
    if (r == 0)
        r = methods_load_own_job(connection, id, RIGHT_OF_OWNER, "read its logs", &job, err);
    if (r < 0)
        return r;

    int fd = job.kind == JOB_BATCH ? logs_read(&connection->daemon->logs, id) : -ENOENT;
    if (fd < 0)
        return error_set(err, fd, "cannot open a log of job %" PRIu64, id);
    close_fd(&connection->stream.fd_to_send);
    connection->stream.fd_to_send = fd;
    connection_reply(connection, json_object());
    return 0;
}
