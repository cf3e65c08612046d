/* The commands that make, change, await and end jobs. */
#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/request.h"
#include "client/convert.h"

#include <inttypes.h>

static int submit_job(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {0};
    uint64_t id = 0;

    int r = request_flags_read(cli, true, &flags);
    if (r == 0)
        r = cli_connect(cli);
    if (r == 0)
        r = allot_submit(cli->client, &flags.request, &id, &cli->err);
    if (r < 0)
        return r;

    if (allot_notice(cli->client))
        log_line("%s", allot_notice(cli->client));
    printf("%" PRIu64 "\n", id);
    return 0;
}

const struct command command_submit = {
    "submit",
    submit_job,
    "Queue a command to run in the background, and print its id",
    "Usage: allot submit [OPTIONS] -- COMMAND...\n\n" NEW_JOB_HELP
    "  -o, --output FILE        Write its output here, not to the log that allot keeps\n\n"
    "Example: id=$(allot submit -g 1 -- python train.py); allot logs -f $id\n",
};

static void report_unsuccessful(const struct allot_job *job)
{
    if (job->reason[0])
        log_line("job %" PRIu64 " %s: %s", job->id, job_state_name(job->state), job->reason);
    else
        log_line("job %" PRIu64 " %s with exit status %d", job->id, job_state_name(job->state),
                 job->exit_status);
}

static int wait_for_all(struct cli *cli)
{
    auto_json json_t *reply = NULL;
    uint64_t own_id = 0;

    /* A job that waited for itself would never end. */
    parse_count(getenv("ALLOT_JOB_ID") ?: "", &own_id, &cli->err);
    int r = client_call(cli->client, "WaitAll", json_pack("{s:I}", "except", (json_int_t)own_id),
                        CALL_LASTING, &reply, &cli->err);
    if (r < 0)
        return r;

    const json_t *jobs = json_object_get(reply, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        auto_json json_t *one = json_pack("{s:O}", "job", json_array_get(jobs, i));
        auto_allot_job struct allot_job *job = NULL;

        if (convert_job(one, &job, &cli->err) == 0)
            report_unsuccessful(job);
    }

    uint64_t unsuccessful = json_number_at(reply, "unsuccessful");
    if (unsuccessful > 0)
        log_line("%" PRIu64 " of %" PRIu64 " jobs did not succeed", unsuccessful,
                 json_number_at(reply, "total"));
    return unsuccessful > 0;
}

static int wait_for_listed(struct cli *cli, const struct buffer *ids)
{
    bool is_single = ids->size == sizeof(uint64_t);
    int status = 0;

    /* A mistyped id is better heard of now than after the others have ended. */
    VECTOR_FOREACH(const uint64_t, id, ids) {
        auto_allot_job struct allot_job *job = NULL;
        int r = is_single ? 0 : allot_show(cli->client, *id, &job, &cli->err);
        if (r < 0)
            return r;
    }
    VECTOR_FOREACH(const uint64_t, id, ids) {
        auto_allot_job struct allot_job *job = NULL;
        int r = allot_wait(cli->client, *id, &job, &cli->err);
        if (r < 0)
            return r;
        if (job->exit_status != 0) {
            report_unsuccessful(job);
            status = is_single ? job->exit_status : 1;
        }
    }
    return status;
}

static int wait_for_jobs(struct cli *cli)
{
    auto_buffer struct buffer ids = {0};
    int all = 0;

    cli_read_switches(cli, ":a", (struct option[]){{"all", no_argument, &all, 1}, {0}});
    int r = all ? cli_expect_arguments(cli, 0, 0, "") : cli_read_ids(cli, -1, &ids);
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;
    return all ? wait_for_all(cli) : wait_for_listed(cli, &ids);
}

const struct command command_wait = {
    "wait",
    wait_for_jobs,
    "Wait for jobs to end",
    "Usage: allot wait ID...\n"
    "       allot wait --all\n\n"
    "  -a, --all   All your jobs, judging those submitted since your last 'wait --all'\n\n"
    "With one id, exits with that job's status. Otherwise 0 if all succeeded, else 1.\n",
};

static int cancel_jobs(struct cli *cli)
{
    static const struct option flags[] = {
        {"grace", required_argument, NULL, 'g'}, {"no-wait", no_argument, NULL, 'n'}, {0}};
    auto_buffer struct buffer ids = {0}, cancelled = {0};
    uint64_t grace_usec = DEFAULT_GRACE_USEC;
    bool waits = true;
    int r = 0, status = 0;

    for (int flag; r == 0 && (flag = cli_next_flag(cli, ":", flags)) != -1;)
        if (flag == 'g')
            r = cli_read_duration(cli, "--grace", &grace_usec);
        else
            waits = false;
    if (r == 0)
        r = cli_read_ids(cli, -1, &ids);
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;

    /* Last first: ending an earlier job would start the later ones that are about to be cancelled. */
    for (size_t i = ids.size / sizeof(uint64_t); i-- > 0;) {
        uint64_t id = ((const uint64_t *)(void *)ids.data)[i];

        if (allot_cancel(cli->client, id, grace_usec, &cli->err) == 0) {
            buffer_append(&cancelled, &id, sizeof id);
        } else {
            log_line("%s", cli->err.message);
            status = ALLOT_EXIT_FAILURE;
        }
    }
    VECTOR_FOREACH(const uint64_t, id, &cancelled) {
        auto_allot_job struct allot_job *job = NULL;

        if (waits && (r = allot_wait(cli->client, *id, &job, &cli->err)) < 0)
            return r;
        if (job && job->state != ALLOT_CANCELLED)
            log_line("job %" PRIu64 " had already ended: %s", *id, job_state_name(job->state));
    }
    return status;
}

const struct command command_cancel = {
    "cancel",
    cancel_jobs,
    "End jobs, and return when they have gone",
    "Usage: allot cancel [OPTIONS] ID...\n\n"
    "  --grace DURATION   Time between TERM and KILL, for every process of the job (default 10s)\n"
    "  --no-wait          Return as soon as the cancel is recorded\n",
};

static int update_job(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {0};
    auto_json json_t *parameters = json_object(), *reply = NULL;
    uint64_t id = 0;

    int r = request_flags_read(cli, false, &flags);
    if (r == 0)
        r = cli_read_id(cli, &id);
    if (r == 0)
        r = convert_needs(flags.request.resources, flags.request.devices, parameters, &cli->err);
    if (r < 0)
        return r;
    if (flags.has_time_limit)
        json_object_set_new(parameters, "time_limit_usec",
                            json_integer((json_int_t)flags.request.time_limit_usec));
    if (flags.has_priority)
        json_object_set_new(parameters, "priority", json_integer(flags.request.priority));
    if (json_object_size(parameters) == 0)
        return error_say(&cli->err, EINVAL, "update needs something to change; see 'allot update --help'");

    json_object_set_new(parameters, "id", json_integer((json_int_t)id));
    r = cli_call(cli, "Update", take_pointer(&parameters), &reply);
    if (r < 0)
        return r;

    auto_buffer struct buffer devices = {0}, line = {0};
    json_to_strings(json_object_get(json_object_get(reply, "job"), "devices"), &devices);
    strings_join(&devices, ",", &line);
    if (line.size > 0)
        puts(line.data);
    return 0;
}

const struct command command_update = {
    "update",
    update_job,
    "Change what a waiting or running job has",
    "Usage: allot update [OPTIONS] ID\n\n" NEEDS_HELP "\n"
    "Amounts are new totals, and the time limit counts from the job's start. A running job can gain devices "
    "that\n"
    "are free now, and lose none. Its variables cannot change, so its devices are printed.\n",
};
