/* allot wait: for jobs, tasks and arrays. */
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/ids.h"
#include "cli/progress.h"
#include "client/convert.h"

#include <inttypes.h>

#define TASKS_REPORTED 10

static void report_job(const json_t *job)
{
    auto_free char *reason = json_dup_bytes(json_object_get(job, "reason"));
    const char *noun = json_number_at(job, "array") ? "task" : "job";

    status_clear();
    if (reason && *reason)
        log_line("%s %s %s: %s", noun, job_label(job).text, json_text_at(job, "state"), reason);
    else
        log_line("%s %s %s with exit status %d", noun, job_label(job).text, json_text_at(job, "state"),
                 convert_exit_status(job));
}

static int report_task(struct cli *cli, json_t *task, void *userdata)
{
    uint64_t *left = userdata;

    report_job(task);
    return --*left == 0;
}

static void report_unsuccessful(struct cli *cli, const json_t *job)
{
    uint64_t failed = json_number_at(json_object_get(job, "tasks"), "failed"),
             left = failed < TASKS_REPORTED ? failed : TASKS_REPORTED;

    if (failed > 0)
        jobs_visit(cli,
                   json_pack("{s:b, s:I, s:{s:O, s:[s, s, s, s]}}", "all", true, "limit", (json_int_t)left,
                             "filter", "array", json_object_get(job, "id"), "states", "failed", "cancelled",
                             "timeout", "lost"),
                   report_task, &left);
    if (failed > TASKS_REPORTED)
        log_line("and %" PRIu64 " more; see 'allot ps --array %s'", failed - TASKS_REPORTED,
                 job_label(job).text);
    report_job(job);
}

static int call_and_wait(struct cli *cli, const char *method, json_t *parameters, struct progress *progress,
                         json_t **ret_reply)
{
    if (isatty(STDERR_FILENO))
        return status_call(cli, method, parameters, progress_draw, progress, ret_reply);
    return client_call(cli->client, method, parameters, CALL_LASTING, ret_reply, &cli->err);
}

static int wait_for_all(struct cli *cli)
{
    auto_progress struct progress progress = {0};
    auto_json json_t *reply = NULL;

    /* A job that waited for itself would never end. */
    parse_count(getenv("ALLOT_JOB_ID") ?: "", &progress.own_id, &cli->err);
    int r = call_and_wait(cli, "WaitAll", json_pack("{s:I}", "except", (json_int_t)progress.own_id),
                          &progress, &reply);
    if (r < 0)
        return r;

    const json_t *jobs = json_object_get(reply, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        report_unsuccessful(cli, json_array_get(jobs, i));

    uint64_t unsuccessful = json_number_at(reply, "unsuccessful");
    if (unsuccessful > 0)
        log_line("%" PRIu64 " of %" PRIu64 " jobs did not succeed", unsuccessful,
                 json_number_at(reply, "total"));
    return unsuccessful > 0;
}

/* Returns the job's exit status. */
static int wait_for_one(struct cli *cli, struct job_name name, struct progress *progress)
{
    auto_json json_t *reply = NULL;
    uint64_t id;

    int r = job_name_await(cli, name, &id);
    if (r == -ECANCELED) {
        status_clear();
        log_line("%s", cli->err.message);
        return 1;
    }
    if (r == 0 && name.is_task)
        progress_add(progress, id);
    if (r == 0)
        r = call_and_wait(cli, "Wait", json_pack("{s:I}", "id", (json_int_t)id), progress, &reply);
    if (r < 0)
        return r;

    const json_t *job = json_object_get(reply, "job");
    if (convert_exit_status(job) != 0)
        report_unsuccessful(cli, job);
    return convert_exit_status(job);
}

static int check_exists(struct cli *cli, struct job_name name)
{
    auto_json json_t *job = NULL;
    uint64_t id;
    int r = name.is_task ? job_name_resolve(cli, name, &id) : job_fetch(cli, name.id, &job);

    return r == -EAGAIN || r == -ECANCELED ? 0 : r;
}

static int wait_for_listed(struct cli *cli, const struct buffer *names)
{
    auto_progress struct progress progress = {0};
    bool is_single = names->size == sizeof(struct job_name);
    int status = 0;

    /* A mistyped id is better heard of now than after the others have ended. */
    VECTOR_FOREACH(const struct job_name, name, names) {
        int r = is_single ? 0 : check_exists(cli, *name);
        if (r < 0)
            return r;
        if (!name->is_task)
            progress_add(&progress, name->id);
    }
    VECTOR_FOREACH(const struct job_name, name, names) {
        int r = wait_for_one(cli, *name, &progress);
        if (r < 0)
            return r;
        if (r > 0)
            status = is_single ? r : 1;
    }
    return status;
}

static int wait_for_jobs(struct cli *cli)
{
    auto_buffer struct buffer names = {0};
    int all = 0;

    cli_read_switches(cli, ":a", (struct option[]){{"all", no_argument, &all, 1}, {0}});
    int r = all ? cli_expect_arguments(cli, 0, 0, "") : cli_expect_arguments(cli, 1, -1, "a job id");
    for (int i = optind; r == 0 && i < cli->argc; i++) {
        struct job_name name;

        r = job_name_parse(cli->argv[i], &name, &cli->err);
        buffer_append(&names, &name, sizeof name);
    }
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;
    return all ? wait_for_all(cli) : wait_for_listed(cli, &names);
}

const struct command command_wait = {
    "wait",
    wait_for_jobs,
    "Wait for jobs to end",
    "Usage: allot wait (ID | ARRAY.TASK)...\n"
    "       allot wait --all\n\n"
    "  -a, --all   All your jobs, judging those submitted since your last 'wait --all'\n\n"
    "With one job or task, exits with its status. Otherwise, as for an array, 0 if all succeeded, else 1.\n"
    "On a terminal it shows their progress.\n",
};
