#include "cli/ids.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <inttypes.h>
#include <poll.h>

#define TASK_CHECK_MSEC 100

int job_name_parse(const char *text, struct job_name *ret_name, struct allot_error *err)
{
    auto_free char *copy = must(strdup(text));
    char *task = copy, *id = strsep(&task, ".");

    *ret_name = (struct job_name){.is_task = task != NULL};
    if (parse_count(id, &ret_name->id, err) < 0 || (task && parse_count(task, &ret_name->task, err) < 0))
        return error_say(err, EINVAL, "'%s' is not a job id", text);
    return 0;
}

int job_fetch(struct cli *cli, uint64_t id, json_t **ret_job)
{
    auto_json json_t *reply = NULL;
    int r = cli_call(cli, "Show", json_pack("{s:I}", "id", (json_int_t)id), &reply);

    if (r == 0)
        *ret_job = json_incref(json_object_get(reply, "job"));
    return r;
}

int jobs_visit(struct cli *cli, json_t *parameters, listed_job_visitor *visit, void *userdata)
{
    auto_json json_t *owned = must(parameters);

    for (;;) {
        auto_json json_t *page = NULL;
        int r = cli_call(cli, "ListJobs", json_incref(owned), &page);
        const json_t *jobs = json_object_get(page, "jobs");

        for (size_t i = 0; r == 0 && i < json_array_size(jobs); i++)
            r = visit(cli, json_array_get(jobs, i), userdata);
        if (r != 0 || !json_number_at(page, "next"))
            return r < 0 ? r : 0;
        json_object_set(owned, "after", json_object_get(page, "next"));
    }
}

static int keep_id(struct cli *cli, json_t *job, void *userdata)
{
    *(uint64_t *)userdata = json_number_at(job, "id");
    return 1;
}

int job_name_resolve(struct cli *cli, struct job_name name, uint64_t *ret_id)
{
    auto_json json_t *array = NULL;

    *ret_id = name.is_task ? 0 : name.id;
    if (!name.is_task)
        return 0;

    /* In this order, or a task that began and ended between the two would seem never to have. */
    int r = job_fetch(cli, name.id, &array);
    if (r == 0)
        r = jobs_visit(cli,
                       json_pack("{s:b, s:i, s:{s:I, s:I}}", "all", true, "limit", 1, "filter", "array",
                                 (json_int_t)name.id, "task", (json_int_t)name.task),
                       keep_id, ret_id);
    if (r < 0 || *ret_id)
        return r;
    if (json_number_at(array, "ended_usec"))
        return error_say(&cli->err, ECANCELED,
                         "task %" PRIu64 ".%" PRIu64 " never started: its array ended as %s", name.id,
                         name.task, json_text_at(array, "state"));
    return error_say(&cli->err, EAGAIN,
                     "task %" PRIu64 ".%" PRIu64
                     " has not started; until then it is only a part of job %" PRIu64,
                     name.id, name.task, name.id);
}

int job_name_await(struct cli *cli, struct job_name name, uint64_t *ret_id)
{
    int r;

    while ((r = job_name_resolve(cli, name, ret_id)) == -EAGAIN || (r == -ECONNREFUSED && cli->client))
        poll(NULL, 0, TASK_CHECK_MSEC);
    return r;
}

int job_name_read(struct cli *cli, const char *text, uint64_t *ret_id)
{
    struct job_name name;
    int r = job_name_parse(text, &name, &cli->err);

    *ret_id = 0;
    return r < 0 ? r : job_name_resolve(cli, name, ret_id);
}

int cli_read_id(struct cli *cli, uint64_t *ret_id)
{
    int r = cli_expect_arguments(cli, 1, 1, "a job id");

    *ret_id = 0;
    return r < 0 ? r : job_name_read(cli, cli->argv[optind], ret_id);
}

struct short_text job_label(const json_t *job)
{
    struct short_text label;

    if (json_number_at(job, "array"))
        snprintf(label.text, sizeof label.text, "%" PRIu64 ".%" PRIu64, json_number_at(job, "array"),
                 json_number_at(job, "task"));
    else
        snprintf(label.text, sizeof label.text, "%" PRIu64, json_number_at(job, "id"));
    return label;
}
