#include "daemon/arrays.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "model/tasks.h"

#include <inttypes.h>

/* What tasks are made from, loaded for the first of them. */
struct sweep {
    struct job_command command;
    struct task_cursor cursor;
    const char *line; /* and its number, from 1 */
    uint64_t line_number;
};

bool arrays_can_make_task(const struct live_job *array)
{
    const struct task_counts *tasks = &array->job.tasks;

    /* Until it is on disk, it might yet be refused. */
    return !array->command && !array->job.cancelling && tasks->made < tasks->total &&
           (!tasks->most_at_once || arrays_running(&array->job) < tasks->most_at_once);
}

static const char *line_of(struct sweep *sweep, uint64_t task_id)
{
    if (!sweep->line) {
        sweep->line = sweep->command.task_lines.data;
        sweep->line_number = 1;
    }
    for (; sweep->line && sweep->line_number < task_id; sweep->line_number++)
        sweep->line += strlen(sweep->line) + 1;
    return sweep->line;
}

/* A line is always one whole argument, so nothing in it can pass for the command's own syntax. */
static void make_argv(const struct buffer *pattern, const char *line, struct buffer *argv)
{
    STRINGS_FOREACH(word, pattern)
        strings_add(argv, line && strcmp(word, "{}") == 0 ? line : word);
    if (line && !strings_contain(pattern, "{}"))
        strings_add(argv, line);
}

static char *make_output(const char *pattern, uint64_t task_id)
{
    struct buffer path = {0};

    for (const char *mark; (mark = strstr(pattern, "%a")); pattern = mark + 2)
        buffer_printf(&path, "%.*s%" PRIu64, (int)(mark - pattern), pattern, task_id);
    buffer_printf(&path, "%s", pattern);
    return path.data;
}

static struct job_command *make_command(struct sweep *sweep, uint64_t task_id)
{
    const struct job_command *pattern = &sweep->command;
    struct job_command *command = must_calloc(1, sizeof *command);

    make_argv(&pattern->argv, line_of(sweep, task_id), &command->argv);
    buffer_append(&command->environment, pattern->environment.data, pattern->environment.size);
    buffer_append(&command->credentials, pattern->credentials.data, pattern->credentials.size);
    text_assign(&command->directory, pattern->directory);
    command->output = pattern->output ? make_output(pattern->output, task_id) : NULL;
    return command;
}

static int load_sweep(struct live_job *array, struct allot_error *err)
{
    if (array->sweep)
        return 0;

    array->sweep = must_calloc(1, sizeof *array->sweep);
    int r = store_load_command(array->daemon->store, array->job.id, &array->sweep->command, err);
    if (r == 0)
        r = store_load_tasks(array->daemon->store, array->job.id, &array->sweep->command, err);
    if (r == 0 && tasks_count(&array->sweep->command.task_ranges) != array->job.tasks.total)
        r = error_say(err, EIO, "the array's record is damaged");
    return r;
}

struct live_job *arrays_make_task(struct live_job *array)
{
    struct daemon *daemon = array->daemon;
    struct job *parent = &array->job;
    struct allot_error err;

    if (load_sweep(array, &err) < 0) {
        arrays_cancel(array, DEFAULT_GRACE_USEC, err.message);
        return NULL;
    }

    struct job job = job_like(parent);
    job.id = ++daemon->last_job_id;
    job.kind = JOB_BATCH;
    job.submitted_usec = parent->submitted_usec;
    job.ready_usec = parent->ready_usec;
    job.array_id = parent->id;
    job.task_id =
        tasks_id_at(&array->sweep->command.task_ranges, &array->sweep->cursor, parent->tasks.made++);

    struct live_job *task = jobs_add(daemon, &job);
    task->command = make_command(array->sweep, task->job.task_id);
    parent->started_usec = parent->started_usec ?: date_usec();
    jobs_touch(array);
    jobs_touch(task);
    lifecycle_enqueue(array);
    lifecycle_enqueue(task);
    return task;
}

static void end_if_over(struct live_job *array)
{
    struct job *job = &array->job;
    const struct task_counts *tasks = &job->tasks;
    auto_free char *failures =
        must_format("%" PRIu64 " of its %" PRIu64 " tasks did not succeed", tasks->failed, tasks->total);

    if (arrays_running(job) > 0 || job_state_is_final(job->state))
        return;
    if (tasks->done == tasks->total)
        lifecycle_end(array, ALLOT_DONE, 0, NULL);
    else if (job->cancelling)
        lifecycle_end(array, ALLOT_CANCELLED, 1, NULL);
    else if (tasks->made == tasks->total)
        lifecycle_end(array, ALLOT_FAILED, 1, failures);
}

void arrays_on_end(const struct live_job *live)
{
    struct live_job *array = live->job.array_id ? jobs_find(live->daemon, live->job.array_id) : NULL;
    if (!array || job_state_is_final(array->job.state))
        return;

    bool could_make_task = arrays_can_make_task(array);
    array->job.tasks.done += live->job.state == ALLOT_DONE;
    array->job.tasks.failed += live->job.state != ALLOT_DONE;
    jobs_touch(array);
    if (!could_make_task && arrays_can_make_task(array))
        lifecycle_enqueue(array);
    end_if_over(array);
}

void arrays_stop_making(struct live_job *array, const char *reason)
{
    text_assign(&array->job.reason, reason);
    array->job.cancelling = true;
    jobs_touch(array);
    lifecycle_enqueue(array);
}

void arrays_cancel(struct live_job *array, uint64_t grace_usec, const char *reason)
{
    arrays_stop_making(array, reason);

    /* Counted, so that cancelling many arrays that have not begun does not go through every job for each. */
    uint64_t left = arrays_running(&array->job);
    DAEMON_FOREACH_JOB(live, array->daemon) {
        if (left == 0)
            break;
        if (live->job.array_id == array->job.id && !job_state_is_final(live->job.state)) {
            left--;
            lifecycle_cancel(live, grace_usec, reason);
        }
    }
    end_if_over(array);
}

void arrays_forget(struct live_job *live)
{
    if (live->sweep)
        job_command_done(&live->sweep->command);
    free(take_pointer(&live->sweep));
}
