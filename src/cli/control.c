/* The commands that make and change jobs. */
#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/ids.h"
#include "cli/request.h"
#include "client/convert.h"

#include <inttypes.h>

static int submit_job(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {0};
    uint64_t id = 0;

    int r = request_flags_read(cli, REQUEST_COMMAND, &flags);
    if (r == 0)
        r = cli_connect(cli);
    if (r == 0)
        r = allot_submit(cli->client, &flags.request, &id, &cli->err);
    if (r == 0)
        cli_announce_job(cli, id);
    return r;
}

const struct command command_submit = {
    "submit",
    submit_job,
    "Queue a command to run in the background, and print its id",
    "Usage: allot submit [OPTIONS] -- COMMAND...\n"
    "       allot submit [OPTIONS] --each FILE [-- COMMAND...]\n\n" NEW_JOB_HELP IMAGE_HELP
    "  -o, --output FILE        Write its output here, not to allot's log; %a is a task's id\n"
    "      --array RANGES[%N]   A task for each id, in $ALLOT_TASK_ID, N at most at once: 1-1000%8\n"
    "      --each FILE          A task for each line (-: of the input). The line replaces the argument {},\n"
    "                           or is added last; with no command, sh runs it. Limit it with --array %N\n"
    "      --retries N          Run it, or each task, up to N more times if it fails\n"
    "      --tty                Run it on a terminal of its own, for 'allot attach'\n\n"
    "Example: id=$(allot submit -g 1 -- python train.py); allot logs -f $id\n",
};

/* The new total is worked out here, so that a call which is repeated does not add twice. */
static int add_present_limit(struct cli *cli, uint64_t id, uint64_t *time_limit_usec)
{
    auto_json json_t *job = NULL;
    int r = job_fetch(cli, id, &job);

    if (r == 0 && !json_number_at(job, "time_limit_usec"))
        return error_say(&cli->err, EINVAL, "job %" PRIu64 " has no time limit to add to", id);
    *time_limit_usec += json_number_at(job, "time_limit_usec");
    return r;
}

static int update_job(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {0};
    auto_json json_t *parameters = json_object(), *reply = NULL;
    uint64_t id = 0;

    int r = request_flags_read(cli, REQUEST_CHANGE, &flags);
    if (r == 0)
        r = cli_read_id(cli, &id);
    if (r == 0)
        r = convert_needs(flags.request.resources, flags.request.devices, parameters, &cli->err);
    if (r == 0 && json_object_get(parameters, "share"))
        r = error_say(&cli->err, EINVAL, "a job cannot change to a part of a GPU; submit it again");
    if (r == 0 && flags.adds_time)
        r = add_present_limit(cli, id, &flags.request.time_limit_usec);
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
    "Amounts are new totals. The time limit counts from the job's start, and '-t +1h' adds to it. A running\n"
    "job can gain devices that are free now, and lose none. Its variables cannot change, so its devices are\n"
    "printed. For an array, the change is to the tasks that have not started.\n",
};
