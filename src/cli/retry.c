/* allot retry: runs again what has ended. */
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/ids.h"
#include "cli/request.h"
#include "model/state.h"

static int add_if_unrepeated(struct cli *cli, json_t *job, void *userdata)
{
    int kind = job_kind_from_name(json_text_at(job, "kind"));

    if ((kind == JOB_BATCH || kind == JOB_ARRAY) && !json_object_get(job, "pool") &&
        !json_number_at(job, "retried_as"))
        buffer_append(userdata, &(uint64_t){json_number_at(job, "id")}, sizeof(uint64_t));
    return 0;
}

/* What was cancelled is left out: somebody wanted it to end. */
static int find_failed(struct cli *cli, struct buffer *ids)
{
    return jobs_visit(cli,
                      json_pack("{s:b, s:{s:I, s:b, s:[s, s, s]}}", "all", true, "filter", "uid",
                                (json_int_t)geteuid(), "no_tasks", true, "states", "failed", "timeout",
                                "lost"),
                      add_if_unrepeated, ids);
}

static int read_ids(struct cli *cli, struct buffer *ids)
{
    int r = cli_expect_arguments(cli, 1, -1, "a job id, or --failed");

    for (int i = optind; r == 0 && i < cli->argc; i++) {
        uint64_t id;

        r = job_name_read(cli, cli->argv[i], &id);
        buffer_append(ids, &id, sizeof id);
    }
    return r;
}

static int retry_jobs(struct cli *cli)
{
    auto_buffer struct buffer ids = {0};
    int failed_only = 0, status = 0;
    bool made_any = false;

    cli_read_switches(cli, ":", (struct option[]){{"failed", no_argument, &failed_only, 1}, {0}});
    bool is_search = failed_only && optind == cli->argc;
    int r = is_search ? find_failed(cli, &ids) : read_ids(cli, &ids);
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;

    VECTOR_FOREACH(const uint64_t, id, &ids) {
        uint64_t new_id;

        r = allot_retry(cli->client, *id, failed_only, &new_id, &cli->err);
        if (r == 0) {
            cli_announce_job(cli, new_id);
            made_any = true;
        } else if (r == -ECONNREFUSED) {
            return r;
        } else if (!is_search || r != -EINVAL) { /* else its tasks have been run again one by one */
            log_line("%s", cli->err.message);
            status = ALLOT_EXIT_FAILURE;
        }
    }
    if (!made_any && status == 0)
        log_line("you have no failed job that has not been run again");
    return status;
}

const struct command command_retry = {
    "retry",
    retry_jobs,
    "Submit again jobs that have ended, and print their new ids",
    "Usage: allot retry [--failed] (ID | ARRAY.TASK)...\n"
    "       allot retry --failed\n\n"
    "  --failed   Only what did not succeed: of an array, only those tasks. With no id, all your jobs that\n"
    "             failed, timed out or were lost, and have not been run again\n\n"
    "The new job has the same command, directory, environment and request, and comes after no other.\n",
};
