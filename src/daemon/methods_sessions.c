/* Entering a running job. The daemon checks the caller and hands its lifeline to the job's shim; it keeps
 * nothing, so a restart changes nothing. */
#include "base/cleanup.h"
#include "base/linger.h"
#include "daemon/confine.h"
#include "daemon/jobs.h"
#include "daemon/launch.h"
#include "daemon/lookout.h"
#include "daemon/methods.h"
#include "daemon/shims.h"
#include "daemon/submission.h"
#include "isolate/container.h"

#include <inttypes.h>

static int check_job(const struct connection *connection, const struct job *job, enum shim_order_kind kind,
                     struct allot_error *err)
{
    /* Not even an admin: the command would have one user's rights and be counted as another's. */
    if (job->uid != connection->peer.identity.uid)
        return error_say(err, EPERM, "job %" PRIu64 " is not yours; only its owner may %s it", job->id,
                         kind == SHIM_EXEC ? "run commands in" : "attach to");
    /* YARN may run every container as one user, and then each could reach the others' devices. */
    if (job->pool)
        return error_say(err, EPERM, "job %" PRIu64 " belongs to pool %s, and cannot be entered", job->id,
                         job->pool);
    if (job->kind == JOB_ARRAY)
        return error_say(err, EINVAL, "job %" PRIu64 " is an array; give the job id of one of its tasks",
                         job->id);
    if (job->kind == JOB_LEASE)
        return error_say(err, EINVAL, "job %" PRIu64 " is a lease, which cannot be entered", job->id);
    if (job_state_is_final(job->state))
        return error_say(err, EINVAL, "job %" PRIu64 " has ended", job->id);
    if (kind == SHIM_ATTACH && !job->terminal)
        return error_say(err, EINVAL,
                         "job %" PRIu64 " has no terminal to attach to, as it was not submitted with --tty; "
                         "see 'allot logs' and 'allot exec'",
                         job->id);
    return 0;
}

static bool is_about_to_change(const struct live_job *live)
{
    /* A job that was submitted a moment ago may be waiting only for its turn to be decided. */
    if (live->phase == PHASE_QUEUED)
        return lookout_is_awaited(live->daemon) || live->daemon->should_schedule;
    /* Until an update is saved, the job's variables name devices that its filter still denies. */
    return live->phase == PHASE_PREPARING || live->phase == PHASE_STARTING ||
           (live->amended && live->unsaved);
}

/* Returns 0 if the job can be entered now, and then it is live. */
static int admit(const struct connection *connection, uint64_t id, enum shim_order_kind kind,
                 struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    const struct live_job *live = jobs_find(daemon, id);
    auto_job struct job stored = {0};

    if (!methods_has_lifeline(connection))
        return error_say(err, EINVAL, "%s needs a lifeline socket", kind == SHIM_EXEC ? "Exec" : "Attach");

    int r = live ? 0 : store_load_job(daemon->store, &daemon->machine, id, &stored, err);
    if (r == 0)
        r = check_job(connection, live ? &live->job : &stored, kind, err);
    if (r < 0)
        return r;

    if (live && is_about_to_change(live) && !daemon->store_failing)
        return METHOD_LATER;
    if (!live || live->phase != PHASE_RUNNING)
        return error_say(err, EBUSY, "job %" PRIu64 " has not started; 'allot why %" PRIu64 "' says why", id,
                         id);
    return 0;
}

int method_exec(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_command struct job_command command = {0};
    json_t *json;
    uint64_t id;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"id", PARAMETER_NUMBER, &id, true},
                                                 {"command", PARAMETER_OBJECT, &json, true},
                                                 {0}},
                            err);
    if (r == 0)
        r = submission_read_command(json, JOB_ATTACHED, &command, err);
    if (r == 0 && command.task_lines.size > 0)
        r = error_say(err, EINVAL, "'lines' is only for an array");
    if (r == 0)
        r = admit(connection, id, SHIM_EXEC, err);
    if (r == 0)
        r = peer_credentials(&connection->peer, &command.credentials, err);
    if (r != 0)
        return r;

    const struct live_job *live = jobs_find(connection->daemon, id);
    auto_close_clients int lifeline_fd = take_fd(&connection->stream.received_fd);
    auto_free char *notice = confine_notice(connection->daemon, &live->job.request);
    r = launch_exec(live, &command, lifeline_fd, err);
    if (r == 0)
        connection_reply(connection, json_pack("{s:o*}", "notice", json_bytes(notice)));
    return r;
}

int method_attach(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    uint64_t id;

    int r = parameters_read(parameters, (struct parameter[]){{"id", PARAMETER_NUMBER, &id, true}, {0}}, err);
    if (r == 0)
        r = admit(connection, id, SHIM_ATTACH, err);
    if (r != 0)
        return r;

    auto_close_clients int lifeline_fd = take_fd(&connection->stream.received_fd);
    r = shims_send_for_client(jobs_find(connection->daemon, id), (struct shim_order){SHIM_ATTACH},
                              (int[SHIM_FDS]){-1, -1, -1, -1, lifeline_fd, -1}, err);
    if (r == 0)
        connection_reply(connection, json_object());
    return r;
}

int method_add_container(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    uint64_t id, pid;

    int r = parameters_read(
        parameters,
        (struct parameter[]){{"id", PARAMETER_NUMBER, &id, true}, {"pid", PARAMETER_NUMBER, &pid, true}, {0}},
        err);
    if (r < 0)
        return r;

    const struct live_job *live = jobs_find(daemon, id);
    if (!live || live->phase != PHASE_RUNNING)
        return error_say(err, EINVAL, "job %" PRIu64 " is not running", id);
    if (pid > INT_MAX)
        return error_say(err, ENOENT, "there is no process %" PRIu64, pid);

    r = check_job(connection, &live->job, SHIM_EXEC, err);
    if (r == 0 && live->has_cgroup)
        r = container_move_into_job(&daemon->tree, id, live->job.uid, (pid_t)pid, err);
    if (r == 0)
        connection_reply(connection, json_object());
    return r;
}
