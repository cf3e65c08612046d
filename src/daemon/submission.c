#include "daemon/submission.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/parameters.h"
#include "model/tasks.h"

#include <inttypes.h>

#define TOKEN_MAX_BYTES 64
#define DEPENDENCIES_MAX 1000
#define RETRIES_MAX 100
#define DEFAULT_PATH "PATH=/usr/local/bin:/usr/bin:/bin"

void submission_done(struct submission *submission)
{
    job_done(&submission->job);
    job_command_done(&submission->command);
    buffer_clear(&submission->devices);
    buffer_clear(&submission->conditions);
    free(submission->bitstream);
    free(submission->queue);
    json_decref(submission->resources);
    delegation_done(&submission->delegation);
}

int submission_read_command(json_t *json, enum job_kind kind, struct job_command *command,
                            struct allot_error *err)
{
    int r = parameters_read(json,
                            (struct parameter[]){{"argv", PARAMETER_STRINGS, &command->argv, true},
                                                 {"environment", PARAMETER_STRINGS, &command->environment},
                                                 {"directory", PARAMETER_BYTES, &command->directory},
                                                 {"output", PARAMETER_BYTES, &command->output},
                                                 {"lines", PARAMETER_STRINGS, &command->task_lines},
                                                 {0}},
                            err);
    if (r < 0)
        return r;

    if (!json_is_array(json_object_get(json, "environment")))
        strings_add(&command->environment, DEFAULT_PATH);
    if (!command->directory)
        text_assign(&command->directory, "/");
    if (json_is_array(json_object_get(json, "lines")) && command->task_lines.size == 0)
        return error_say(err, EINVAL, "there are no lines to make tasks of");
    if (command->argv.size == 0)
        return error_say(err, EINVAL, "the job has no command");
    if (command->directory[0] != '/')
        return error_say(err, EINVAL, "the directory '%s' is not an absolute path", command->directory);
    if (command->output && (kind != JOB_BATCH || !command->output[0]))
        return error_say(err, EINVAL, "'output' must name a file, and is only for a job in the background");
    return 0;
}

static int read_array(const char *ranges, struct submission *submission, struct allot_error *err)
{
    struct job_command *command = &submission->command;
    struct job *job = &submission->job;
    uint64_t n_lines = strings_count(&command->task_lines);
    if (!ranges && n_lines == 0)
        return 0;
    if (job->kind != JOB_BATCH || job->pool)
        return error_say(err, EINVAL, "an array runs in the background; use 'allot submit'");

    if (ranges && tasks_parse(ranges, &command->task_ranges, &job->tasks.most_at_once, err) < 0)
        return error_wrap(err, EINVAL, "array '%.100s'", ranges);
    if (command->task_ranges.size == 0 && n_lines == 0)
        return error_say(err, EINVAL, "the array's range is empty");
    if (command->task_ranges.size == 0)
        buffer_append(&command->task_ranges, &(struct task_range){1, n_lines, 1}, sizeof(struct task_range));
    VECTOR_FOREACH(const struct task_range, range, &command->task_ranges)
        if (n_lines > 0 && (range->first == 0 || range->last > n_lines))
            return error_say(err, EINVAL, "the array's lines are numbered from 1 to %" PRIu64, n_lines);
    if (command->output && !strstr(command->output, "%a"))
        return error_say(err, EINVAL,
                         "the tasks would overwrite each other's output; put %%a, for the task, in its name");

    job->kind = JOB_ARRAY;
    job->tasks.total = tasks_count(&command->task_ranges);
    return 0;
}

static int read_dependencies(const struct buffer ids[AFTER_ANY_END + 1], struct job *job,
                             struct allot_error *err)
{
    for (uint64_t kind = AFTER_SUCCESS; kind <= AFTER_ANY_END; kind++)
        VECTOR_FOREACH(const uint64_t, id, &ids[kind])
            buffer_append(&job->dependencies, &(struct dependency){*id, kind}, sizeof(struct dependency));
    if (job->dependencies.size > DEPENDENCIES_MAX * sizeof(struct dependency))
        return error_say(err, EINVAL, "a job may come after up to %d others; an array counts as one",
                         DEPENDENCIES_MAX);
    return 0;
}

/* A part of a GPU needs no count beside it. */
static json_t *resources_of(json_t *written, const struct submission *submission)
{
    json_t *resources = written ? json_copy(written) : json_object(), *amount;
    char canonical[RESOURCE_NAME_MAX];
    struct allot_error unused;
    const char *name;

    json_object_foreach(resources, name, amount)
        if (resource_canonical_name(name, canonical, &unused) == 0 && strcmp(canonical, RESOURCE_GPU) == 0)
            return resources;
    if (submission->share > 0 || submission->gpu_memory_mib > 0)
        json_object_set_new(resources, RESOURCE_GPU, json_integer(1));
    return resources;
}

static int check_combination(const struct submission *submission, struct allot_error *err)
{
    const struct job *job = &submission->job;
    bool shares = submission->share > 0 || submission->gpu_memory_mib > 0;

    if ((job->retries > 0 || job->terminal) && job->kind != JOB_BATCH && job->kind != JOB_ARRAY)
        return error_say(err, EINVAL, "retries and a terminal of its own are for a job in the background");
    if (job->retries > RETRIES_MAX)
        return error_say(err, EINVAL, "a job may have up to %d retries", RETRIES_MAX);
    if (job->starts_usec && job->kind != JOB_HOLD)
        return error_say(err, EINVAL, "only a hold can be booked for a set time");
    if (job->starts_usec && (shares || job->dependencies.size > 0 || job->wait_timeout_usec))
        return error_say(err, EINVAL, "a booking is for whole devices, and waits for nothing but its time");
    if (job->pool && (shares || job->dependencies.size > 0 || job->kind == JOB_HOLD))
        return error_say(err, EINVAL,
                         "a pool's job runs a command on whole devices, and comes after no other");
    if (submission->gpu_memory_mib > AMOUNT_MAX)
        return error_say(err, EINVAL, "the amount of GPU memory is out of range");
    return 0;
}

/* A hold is a job that sleeps, so that its cgroup, limits and recovery are any job's. */
static void make_hold(struct submission *submission)
{
    strings_add(&submission->command.argv, "sleep");
    strings_add(&submission->command.argv, "infinity");
    strings_add(&submission->command.environment, DEFAULT_PATH);
    text_assign(&submission->command.directory, "/");
    /* What has been promised is not taken back, so it must be the queue's own. */
    submission->job.no_borrow |= submission->job.starts_usec > 0;
}

static void clear_lists(struct buffer (*lists)[AFTER_ANY_END + 1])
{
    for (size_t i = 0; i < ELEMENTS(*lists); i++)
        buffer_clear(&(*lists)[i]);
}

int submission_check_name(const struct job *job, struct allot_error *err)
{
    if (job->name && (!job->name[0] || strlen(job->name) > JOB_NAME_MAX_BYTES))
        return error_say(err, EINVAL, "a job's name is from 1 to %d bytes long", JOB_NAME_MAX_BYTES);
    return 0;
}

int submission_read(json_t *parameters, struct submission *submission, struct allot_error *err)
{
    struct job *job = &submission->job;
    json_t *command = NULL, *request = NULL, *resources = NULL;
    __attribute__((cleanup(clear_lists))) struct buffer after[AFTER_ANY_END + 1] = {0};
    auto_free char *ranges = NULL;
    struct parameter outer[] = {{"request", PARAMETER_OBJECT, &request},
                                {job->kind == JOB_LEASE || job->kind == JOB_HOLD ? NULL : "command",
                                 PARAMETER_OBJECT, &command, true},
                                {0}};
    struct parameter inner[] = {{"resources", PARAMETER_OBJECT, &resources},
                                {"share", PARAMETER_REAL, &submission->share},
                                {"gpu_memory", PARAMETER_NUMBER, &submission->gpu_memory_mib},
                                {"array", PARAMETER_BYTES, &ranges},
                                {"after", PARAMETER_NUMBERS, &after[AFTER_SUCCESS]},
                                {"after_failure", PARAMETER_NUMBERS, &after[AFTER_FAILURE]},
                                {"after_any", PARAMETER_NUMBERS, &after[AFTER_ANY_END]},
                                {"retries", PARAMETER_NUMBER, &job->retries},
                                {"terminal", PARAMETER_BOOLEAN, &job->terminal},
                                {"starts_usec", PARAMETER_NUMBER, &job->starts_usec},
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
        r = submission_read_command(command, job->kind, &submission->command, err);
    if (r == 0)
        r = read_array(ranges, submission, err);
    if (r == 0)
        r = read_dependencies(after, job, err);
    if (r == 0)
        r = check_combination(submission, err);
    if (r < 0)
        return r;

    submission->resources = resources_of(resources, submission);
    if (job->kind == JOB_HOLD)
        make_hold(submission);
    if (strlen(submission->command.token ?: "") > TOKEN_MAX_BYTES)
        return error_say(err, EINVAL, "the token is longer than %d bytes", TOKEN_MAX_BYTES);
    if (submission->delegation.user && submission->bitstream)
        return error_say(err, EINVAL,
                         "a bitstream is read with the caller's rights, so it cannot go with 'user'");
    if (job->pool && (submission->queue || submission->bitstream || submission->conditions.size > 0))
        return error_say(err, EINVAL, "a pool's job takes no queue, bitstream or conditions");
    return submission_check_name(job, err);
}
