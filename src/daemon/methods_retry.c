/* Running again what has ended. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/bitstreams.h"
#include "daemon/callers.h"
#include "daemon/jobs.h"
#include "daemon/methods.h"
#include "daemon/submission.h"
#include "model/tasks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

static int choose_tasks(const struct daemon *daemon, const struct job *array, const struct job *asked,
                        bool failed_only, struct buffer *ranges, struct allot_error *err)
{
    auto_buffer struct buffer chosen = {0};
    struct task_cursor cursor = {0};
    int r = 0;

    if (asked != array) {
        tasks_append(&chosen, asked->task_id);
    } else if (failed_only) {
        r = store_list_failed_tasks(daemon->store, array->id, &chosen, err);
        for (uint64_t position = array->tasks.made; position < array->tasks.total; position++)
            tasks_append(&chosen, tasks_id_at(ranges, &cursor, position));
    } else {
        return 0;
    }
    buffer_assign(ranges, chosen.data, chosen.size);
    return r < 0 || chosen.size > 0
               ? r
               : error_say(err, EINVAL, "job %" PRIu64 " has no task to run again", array->id);
}

/* A task is run again as an array of one. */
static int load_original(struct daemon *daemon, const struct job *asked, bool failed_only,
                         struct submission *submission, struct allot_error *err)
{
    auto_job struct job parent = {0};
    const struct job *source = asked->array_id ? &parent : asked;
    struct job_command *command = &submission->command;

    int r =
        asked->array_id ? store_load_job(daemon->store, &daemon->machine, asked->array_id, &parent, err) : 0;
    if (r == 0)
        r = store_load_command(daemon->store, source->id, command, err);
    if (r == 0 && source->kind == JOB_ARRAY)
        r = store_load_tasks(daemon->store, source->id, command, err);
    if (r == 0 && source->kind == JOB_ARRAY)
        r = choose_tasks(daemon, source, asked, failed_only, &command->task_ranges, err);
    if (r < 0)
        return r;

    buffer_clear(&command->credentials);
    submission->job = job_like(source);
    submission->job.tasks =
        (struct task_counts){tasks_count(&command->task_ranges), source->tasks.most_at_once};
    submission->is_repeat = true;
    text_assign(&submission->queue, source->queue);
    return 0;
}

static int check_original(const struct connection *connection, const struct job *job, bool failed_only,
                          struct allot_error *err)
{
    auto_free char *copy =
        bitstreams_path(connection->daemon, bitstream_sha256(&job->request.bitstream) ?: "");

    if (job->uid != connection->peer.identity.uid)
        return error_say(err, EPERM, "job %" PRIu64 " is not yours; only its owner may run it again",
                         job->id);
    if ((job->kind != JOB_BATCH && job->kind != JOB_ARRAY) || job->pool)
        return error_say(err, EINVAL, "job %" PRIu64 " was not made by 'allot submit'", job->id);
    if (!job_state_is_final(job->state))
        return error_say(err, EBUSY, "job %" PRIu64 " has not ended", job->id);
    if (failed_only && job->state == ALLOT_DONE)
        return error_say(err, EINVAL, "job %" PRIu64 " succeeded", job->id);
    if (job->request.bitstream.size > 0 && utimensat(AT_FDCWD, copy, NULL, 0) < 0)
        return error_say(err, ENOENT, "allot no longer has job %" PRIu64 "'s bitstream; submit it again",
                         job->id);
    return 0;
}

/* The job that repeats it, or 0. A task that did not succeed is part of any repeat of its array. */
static int find_repeat(struct daemon *daemon, const struct job *job, uint64_t *ret_id,
                       struct allot_error *err)
{
    auto_job struct job array = {0};
    int r = job->array_id && job->state != ALLOT_DONE && !job->retried_as
                ? store_load_job(daemon->store, &daemon->machine, job->array_id, &array, err)
                : 0;

    *ret_id = job->retried_as ?: array.retried_as;
    return r;
}

int method_retry(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_submission struct submission submission = {0};
    auto_job struct job original = {0};
    bool failed_only = false;
    uint64_t id = 0, repeat_id = 0;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"id", PARAMETER_NUMBER, &id, true},
                                                 {"failed", PARAMETER_BOOLEAN, &failed_only},
                                                 {0}},
                            err);
    if (r == 0)
        r = store_load_job(daemon->store, &daemon->machine, id, &original, err);
    if (r == 0)
        r = check_original(connection, &original, failed_only, err);
    if (r == 0)
        r = find_repeat(daemon, &original, &repeat_id, err);
    if (r < 0)
        return r;

    /* So that a call which is repeated because its reply was lost makes no second job. */
    if (repeat_id) {
        connection->notice =
            must_format("job %" PRIu64 " has already been run again, as job %" PRIu64, id, repeat_id);
        callers_follow(connection, ROLE_SUBMIT, repeat_id);
        return 0;
    }
    for (const struct live_job *live = daemon->unsaved; live; live = live->next_unsaved)
        if (live->repeats_id == id && !live->discarded)
            return METHOD_LATER;

    r = load_original(daemon, &original, failed_only, &submission, err);
    if (r == 0)
        r = methods_create_job(connection, &submission, err);
    if (r == 0)
        jobs_find(daemon, daemon->last_job_id)->repeats_id = id;
    return r;
}
