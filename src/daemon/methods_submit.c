/* The three ways to make a job. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/callers.h"
#include "daemon/confine.h"
#include "daemon/delegation.h"
#include "daemon/instance.h"
#include "daemon/intake.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/lease.h"
#include "daemon/lifecycle.h"
#include "daemon/methods.h"
#include "daemon/pools.h"
#include "model/bitstream.h"
#include "model/condition.h"
#include "plugins/plugin.h"
#include "sched/admission.h"

#include <sys/socket.h>
#include <sys/statvfs.h>

#define RESUMED (METHOD_LATER + 1)
#define TOKEN_MAX_BYTES 64
#define DEFAULT_PATH "PATH=/usr/local/bin:/usr/bin:/bin"

/* New jobs are turned away before the disk is quite full, so that those already here can still be ended. */
#define DISK_RESERVE_BYTES ((uint64_t)128 * 1024)

static const enum caller_role roles[] = {
    [JOB_BATCH] = ROLE_SUBMIT, [JOB_ATTACHED] = ROLE_RUN, [JOB_LEASE] = ROLE_ACQUIRE};

struct submission {
    struct job job;
    struct job_command command;
    json_t *resources;
    struct buffer devices;
    struct buffer conditions;
    char *bitstream;
    char *queue;
    bool retry;
    struct delegation delegation;
};

static void submission_done(struct submission *submission)
{
    job_done(&submission->job);
    job_command_done(&submission->command);
    buffer_clear(&submission->devices);
    buffer_clear(&submission->conditions);
    free(submission->bitstream);
    free(submission->queue);
    delegation_done(&submission->delegation);
}

static int read_command(json_t *json, enum job_kind kind, struct job_command *command,
                        struct allot_error *err)
{
    int r = parameters_read(json,
                            (struct parameter[]){{"argv", PARAMETER_STRINGS, &command->argv, true},
                                                 {"environment", PARAMETER_STRINGS, &command->environment},
                                                 {"directory", PARAMETER_BYTES, &command->directory},
                                                 {"output", PARAMETER_BYTES, &command->output},
                                                 {0}},
                            err);
    if (r < 0)
        return r;

    if (!json_is_array(json_object_get(json, "environment")))
        strings_add(&command->environment, DEFAULT_PATH);
    if (!command->directory)
        text_assign(&command->directory, "/");
    if (command->argv.size == 0)
        return error_say(err, EINVAL, "the job has no command");
    if (command->directory[0] != '/')
        return error_say(err, EINVAL, "the directory '%s' is not an absolute path", command->directory);
    if (command->output && (kind != JOB_BATCH || !command->output[0]))
        return error_say(err, EINVAL, "'output' must name a file, and is only for a job in the background");
    return 0;
}

static int read_submission(json_t *parameters, struct submission *submission, struct allot_error *err)
{
    struct job *job = &submission->job;
    json_t *command = NULL, *request = NULL;
    struct parameter outer[] = {{"request", PARAMETER_OBJECT, &request},
                                {job->kind == JOB_LEASE ? NULL : "command", PARAMETER_OBJECT, &command, true},
                                {0}};
    struct parameter inner[] = {{"resources", PARAMETER_OBJECT, &submission->resources},
                                {"devices", PARAMETER_STRINGS, &submission->devices},
                                {"conditions", PARAMETER_STRINGS, &submission->conditions},
                                {"spread", PARAMETER_BOOLEAN, &job->request.spread},
                                {"bitstream", PARAMETER_BYTES, &submission->bitstream},
                                {"queue", PARAMETER_BYTES, &submission->queue},
                                {"time_limit_usec", PARAMETER_DURATION, &job->time_limit_usec},
                                {"wait_timeout_usec", PARAMETER_DURATION, &job->wait_timeout_usec},
                                {"priority", PARAMETER_PRIORITY, &job->priority},
                                {"no_borrow", PARAMETER_BOOLEAN, &job->no_borrow},
                                {"name", PARAMETER_BYTES, &job->name},
                                {"pool", PARAMETER_BYTES, &job->pool},
                                {"user", PARAMETER_OBJECT, &submission->delegation.user},
                                {"deny", PARAMETER_STRINGS, &submission->delegation.deny},
                                {"token", PARAMETER_BYTES, &submission->command.token},
                                {"retry", PARAMETER_BOOLEAN, &submission->retry},
                                {0}};

    int r = parameters_read(parameters, outer, err);
    if (r == 0)
        r = parameters_read(request, inner, err);
    if (r == 0 && command)
        r = read_command(command, job->kind, &submission->command, err);
    if (r < 0)
        return r;

    if (strlen(submission->command.token ?: "") > TOKEN_MAX_BYTES)
        return error_say(err, EINVAL, "the token is longer than %d bytes", TOKEN_MAX_BYTES);
    if (job->name && (!job->name[0] || strlen(job->name) > JOB_NAME_MAX_BYTES))
        return error_say(err, EINVAL, "a job's name is from 1 to %d bytes long", JOB_NAME_MAX_BYTES);
    if (submission->delegation.user && submission->bitstream)
        return error_say(err, EINVAL,
                         "a bitstream is read with the caller's rights, so it cannot go with 'user'");
    if (job->pool && (submission->queue || submission->bitstream || submission->conditions.size > 0))
        return error_say(err, EINVAL, "a pool's job takes no queue, bitstream or conditions");
    return 0;
}

static bool has_socket_option(int fd, int option, int wanted)
{
    int value;
    socklen_t size = sizeof value;

    return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

static int check_caller(const struct connection *connection, enum job_kind kind, struct allot_error *err)
{
    int lifeline_fd = connection->stream.received_fd;

    if (!instance_serves_all_users(connection->daemon->is_private) &&
        connection->peer.identity.uid != geteuid())
        return error_say(err, EPERM, "this daemon runs jobs only for its own user, uid %u", geteuid());
    if (kind == JOB_ATTACHED &&
        (!connection->wants_more || !has_socket_option(lifeline_fd, SO_DOMAIN, AF_UNIX) ||
         !has_socket_option(lifeline_fd, SO_TYPE, SOCK_SEQPACKET)))
        return error_say(err, EINVAL,
                         "Run needs 'more' and a lifeline socket; otherwise use Submit and Wait");
    return 0;
}

static int check_disk(const struct daemon *daemon, const struct job_command *command, struct allot_error *err)
{
    struct statvfs disk;

    if (fstatvfs(daemon->logs.fd, &disk) < 0 || disk.f_blocks == 0 ||
        (uint64_t)disk.f_bavail * disk.f_frsize >=
            DISK_RESERVE_BYTES + 2 * (command->argv.size + command->environment.size))
        return 0;
    return error_say(err, EIO, "the disk that holds %s is full, so the job cannot be stored",
                     daemon->state_directory);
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
        close_fd(&live->lifeline_fd);
        live->lifeline_fd = take_fd(&connection->stream.received_fd);
    }
    callers_follow(connection, roles[kind], id);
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
    if (job->priority && !job->pool && admission_order(daemon->scheduler, job) != ORDER_PRIORITY)
        buffer_printf(&parts, "queue %s does not go by priority%c", job->queue, '\0');
    strings_join(&parts, "; ", &text);
    return take_pointer(&text.data);
}

static int admit_request(struct connection *connection, struct submission *submission,
                         struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    struct job *job = &submission->job;

    int r = pools_check_pins(daemon, job->pool, &submission->devices, err);
    if (r == 0)
        r = parameters_amend_request(&daemon->machine, submission->resources, &submission->devices,
                                     &job->request, err);
    STRINGS_FOREACH(condition, &submission->conditions)
        if (r == 0)
            r = condition_add_written(&daemon->machine, condition, &job->request, err);
    if (r == 0)
        r = job->pool ? pools_admit(daemon, job, err) : admission_check_job(daemon->scheduler, job, err);
    if (r == 0 && !job->pool && !submission->delegation.user)
        r = intake_resolve(connection, submission->bitstream, &submission->command, job, err);
    /* Its bitstream may fit only some of the cards. */
    if (r == 0 && job->request.bitstream.size > 0 &&
        (r = admission_check_job(daemon->scheduler, job, err)) < 0)
        error_prefix(err, "bitstream %s is incompatible", bitstream_name(&job->request.bitstream));

    if (r == -ERANGE && inventory_is_discovering(daemon))
        return METHOD_LATER;
    if (r == -ERANGE && !job->pool)
        pools_explain_refusal(daemon, &job->request, err);
    if (r == -ERANGE)
        blame_failed_plugins(daemon, err);
    return r;
}

static int create_job(struct connection *connection, struct submission *submission, struct allot_error *err)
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
        r = check_disk(daemon, &submission->command, err);
    if (r == 0)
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
    if (live->job.kind == JOB_LEASE)
        lease_watch(live, r);
    jobs_touch(live);
    attach_caller(connection, live->job.kind, live->job.id);
    return 0;
}

static int submit(struct connection *connection, json_t *parameters, enum job_kind kind,
                  struct allot_error *err)
{
    __attribute__((cleanup(submission_done))) struct submission submission = {.job.kind = kind};

    int r = check_caller(connection, kind, err);
    if (r == 0)
        r = read_submission(parameters, &submission, err);
    if (r == 0)
        r = delegation_read(&connection->peer, &submission.delegation, &submission.job, err);
    if (r == 0 && submission.retry && submission.command.token)
        r = resume_earlier_call(connection, &submission, err);
    if (r != 0)
        return r == RESUMED ? 0 : r;
    return create_job(connection, &submission, err);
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
