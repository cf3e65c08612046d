/* Making a job. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/linger.h"
#include "daemon/bookings.h"
#include "daemon/callers.h"
#include "daemon/confine.h"
#include "daemon/delegation.h"
#include "daemon/dependencies.h"
#include "daemon/instance.h"
#include "daemon/intake.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/lease.h"
#include "daemon/lifecycle.h"
#include "daemon/loads.h"
#include "daemon/methods.h"
#include "daemon/pools.h"
#include "daemon/room.h"
#include "daemon/shares.h"
#include "daemon/submission.h"
#include "model/bitstream.h"
#include "model/condition.h"
#include "plugins/plugin.h"
#include "sched/admission.h"

#include <sys/param.h>
#include <sys/socket.h>

#define RESUMED (METHOD_LATER + 1)
#define RETRIED_TOKENS_MAX_BYTES 16384
#define DEFAULT_HOLD_USEC (USEC_PER_SEC * 3600 * 8)

static const enum caller_role roles[] = {[JOB_BATCH] = ROLE_SUBMIT,
                                         [JOB_ATTACHED] = ROLE_RUN,
                                         [JOB_LEASE] = ROLE_ACQUIRE,
                                         [JOB_ARRAY] = ROLE_SUBMIT,
                                         [JOB_HOLD] = ROLE_SUBMIT};

static bool has_socket_option(int fd, int option, int wanted)
{
    int value;
    socklen_t size = sizeof value;

    return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

bool methods_has_lifeline(const struct connection *connection)
{
    int fd = connection->stream.received_fd;

    return has_socket_option(fd, SO_DOMAIN, AF_UNIX) && has_socket_option(fd, SO_TYPE, SOCK_SEQPACKET);
}

static int check_caller(const struct connection *connection, enum job_kind kind, struct allot_error *err)
{
    if (!instance_serves_all_users(connection->daemon->is_private) &&
        connection->peer.identity.uid != geteuid())
        return error_say(err, EPERM, "this daemon runs jobs only for its own user, uid %u", geteuid());
    if (kind == JOB_ATTACHED && (!connection->wants_more || !methods_has_lifeline(connection)))
        return error_say(err, EINVAL,
                         "Run needs 'more' and a lifeline socket; otherwise use Submit and Wait");
    return 0;
}

static void blame_failed_plugins(const struct daemon *daemon, struct allot_error *err)
{
    for (size_t i = 0; i < daemon->n_plugins; i++) {
        struct allot_error so_far = *err;

        if (daemon->plugins[i]->state == PLUGIN_FAILED)
            error_format(err, 0, "%s (plugin %s has failed: %s)", so_far.message,
                         daemon->plugins[i]->entry->key, daemon->plugins[i]->problem);
    }
}

static void attach_caller(struct connection *connection, enum job_kind kind, uint64_t id)
{
    struct live_job *live = jobs_find(connection->daemon, id);

    if (live && kind == JOB_ATTACHED && !job_state_is_final(live->job.state)) {
        linger_close_fd(&live->lifeline_fd);
        live->lifeline_fd = take_fd(&connection->stream.received_fd);
    }
    callers_follow(connection, live && job_is_claim(&live->job) ? ROLE_SUBMIT : roles[kind], id);
    if (live && live->phase == PHASE_QUEUED)
        lifecycle_enqueue(live);
}

/* Returns RESUMED if an earlier call made the job. */
static int resume_earlier_call(struct connection *connection, const struct submission *submission,
                               struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_job struct job earlier = {0};
    uint64_t id = 0;

    for (const struct live_job *live = daemon->unsaved; live; live = live->next_unsaved)
        if (live->command && !live->discarded && live->job.uid == submission->job.uid &&
            strcmp(live->command->token ?: "", submission->command.token) == 0)
            return METHOD_LATER;

    int r = store_find_token(daemon->store, submission->job.uid, submission->command.token, &id, err);
    if (r < 0 || id == 0)
        return r;
    r = store_load_job(daemon->store, &daemon->machine, id, &earlier, err);
    if (r < 0)
        return r;
    if (earlier.kind != submission->job.kind)
        return error_say(err, EINVAL, "that token was used with another method");
    attach_caller(connection, earlier.kind, id);
    return RESUMED;
}

/* A retry can overtake its first call, which is on another connection, and the two must still make one job.
 */
static bool may_be_repeated(struct daemon *daemon, const struct submission *submission)
{
    const char *token = submission->command.token;

    if (token && submission->retry) {
        if (daemon->retried_tokens.size > RETRIED_TOKENS_MAX_BYTES)
            buffer_clear(&daemon->retried_tokens);
        strings_add(&daemon->retried_tokens, token);
    }
    return token && strings_contain(&daemon->retried_tokens, token);
}

static char *make_notice(const struct daemon *daemon, const struct submission *submission)
{
    const struct job *job = &submission->job;
    const struct queue_spec *named = NULL;
    auto_free char *isolation = confine_notice(daemon, &job->request);
    auto_buffer struct buffer parts = {0}, text = {0};
    struct allot_error unused;

    if (isolation)
        strings_add(&parts, isolation);
    if (submission->queue &&
        (policy_find_leaf(&daemon->config->policy, submission->queue, &named, &unused) < 0 ||
         strcmp(queue_spec_label(named), job->queue) != 0))
        buffer_printf(&parts, "the config sends your jobs to queue %s%c", job->queue, '\0');
    if (job->priority && !job->pool && admission_rules(daemon->scheduler, job)->order != ORDER_PRIORITY)
        buffer_printf(&parts, "queue %s does not go by priority%c", job->queue, '\0');
    strings_join(&parts, "; ", &text);
    return take_pointer(&text.data);
}

/* A hold does nothing that could end it, so it always has a limit. */
static uint64_t default_hold_usec(const struct queue_rules *rules)
{
    return rules->default_time_usec ?: MIN(rules->max_time_usec ?: USEC_NEVER, DEFAULT_HOLD_USEC);
}

static int admit_request(struct connection *connection, struct submission *submission,
                         struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    struct job *job = &submission->job;

    int r = pools_check_pins(daemon, job->pool,
                             submission->is_repeat ? &job->request.pins : &submission->devices, err);
    if (r == 0 && !submission->is_repeat)
        r = parameters_amend_request(&daemon->machine, submission->resources, &submission->devices,
                                     &job->request, err);
    STRINGS_FOREACH(condition, &submission->conditions)
        if (r == 0)
            r = condition_add_written(&daemon->machine, condition, &job->request, err);
    if (r == 0)
        r = shares_apply(&daemon->machine, submission->share, submission->gpu_memory_mib, &job->request, err);
    if (r == 0 && job->kind == JOB_HOLD && !job->time_limit_usec)
        job->time_limit_usec = default_hold_usec(admission_rules(daemon->scheduler, job));
    if (r == 0)
        r = job->pool ? pools_admit(daemon, job, err) : admission_check_job(daemon->scheduler, job, err);
    if (r == 0 && job->request.bitstream.size > 0)
        r = admission_check_programmer(daemon->scheduler, &connection->peer.identity, job, err);
    else if (r == 0 && (!job->pool || submission->is_claim) && !submission->delegation.user &&
             !submission->is_repeat)
        r = intake_resolve(connection, submission->bitstream, &submission->command, job, err);
    /* Its bitstream may fit only some of the cards. */
    if (r == 0 && job->request.bitstream.size > 0 &&
        (r = job->pool ? pools_check_fit(daemon, job, err)
                       : admission_check_job(daemon->scheduler, job, err)) < 0)
        error_prefix(err, "bitstream %s is incompatible", bitstream_name(&job->request.bitstream));

    if (r == -ERANGE && inventory_is_discovering(daemon))
        return METHOD_LATER;
    if (r == -ERANGE && !job->pool)
        pools_explain_refusal(daemon, &job->request, err);
    if (r == -ERANGE)
        blame_failed_plugins(daemon, err);
    return r;
}

int methods_create_job(struct connection *connection, struct submission *submission, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    struct job *job = &submission->job;

    int r = job->pool ? 0
                      : admission_choose_queue(&daemon->config->policy,
                                               delegation_owner(&connection->peer, &submission->delegation),
                                               submission->queue, job, err);
    if (r == 0)
        r = admit_request(connection, submission, err);
    if (r == METHOD_LATER)
        return r;
    if (r == 0 && !job->pool)
        r = admission_check_room(daemon->scheduler, job, err);
    if (r == 0)
        r = loads_admit_job(&daemon->server, job, err);
    if (r == 0 && job->starts_usec)
        r = bookings_admit(daemon, job, err);
    if (r == 0)
        r = dependencies_admit(daemon, job, err);
    if (r == 0)
        r = room_admit(daemon, job, &submission->command, err);
    if (r == 0 && !submission->is_claim)
        r = job->kind == JOB_LEASE
                ? lease_identify(&connection->peer, job, err)
                : peer_credentials(&connection->peer, &submission->command.credentials, err);
    if (r < 0)
        return r;

    delegation_apply(&submission->delegation, &submission->command.credentials);
    job->id = ++daemon->last_job_id;
    job->submitted_usec = date_usec();
    job->exit_code = NO_EXIT_CODE;
    connection->notice = make_notice(daemon, submission);

    struct live_job *live = jobs_add(daemon, job);
    live->command = must_calloc(1, sizeof *live->command);
    *live->command = submission->command;
    submission->command = (struct job_command){0};
    if (live->job.kind == JOB_LEASE && !submission->is_claim)
        lease_watch(live, r);
    jobs_touch(live);
    attach_caller(connection, live->job.kind, live->job.id);
    dependencies_watch(live);

    auto_free char *doom = take_pointer(&live->job.reason);
    if (doom) {
        text_assign(&connection->notice, doom);
        lifecycle_cancel(live, 0, doom);
    }
    return 0;
}

static int submit(struct connection *connection, json_t *parameters, enum job_kind kind,
                  struct allot_error *err)
{
    auto_submission struct submission submission = {.job.kind = kind};

    int r = check_caller(connection, kind, err);
    if (r == 0)
        r = submission_read(parameters, &submission, err);
    if (r == 0)
        r = delegation_read(&connection->peer, &submission.delegation, &submission.job, err);
    if (r == 0 && may_be_repeated(connection->daemon, &submission))
        r = resume_earlier_call(connection, &submission, err);
    if (r != 0)
        return r == RESUMED ? 0 : r;
    return methods_create_job(connection, &submission, err);
}

int method_submit(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    return submit(connection, parameters, JOB_BATCH, err);
}

int method_run(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    return submit(connection, parameters, JOB_ATTACHED, err);
}

int method_acquire(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    return submit(connection, parameters, JOB_LEASE, err);
}

int method_hold(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    return submit(connection, parameters, JOB_HOLD, err);
}
