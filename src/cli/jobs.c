/* The commands that describe one job. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/cells.h"
#include "cli/ids.h"

#include <inttypes.h>

static void add_date(struct table *table, const char *label, uint64_t usec)
{
    time_t seconds = (time_t)(usec / USEC_PER_SEC);
    struct tm parts;
    char text[64];

    if (usec && localtime_r(&seconds, &parts) && strftime(text, sizeof text, "%F %T %z", &parts)) {
        table_add(table, "%s", label);
        table_add(table, "%s", text);
    }
}

/* Starts a row, if the job has that field. */
static const json_t *begin_field(struct table *table, const json_t *job, const char *key, const char *label)
{
    const json_t *value = json_object_get(job, key);
    if (!value || json_is_null(value))
        return NULL;

    table_add(table, "%s", label);
    return value;
}

static struct short_text describe_tasks(const json_t *tasks)
{
    struct short_text result;

    snprintf(result.text, sizeof result.text,
             "%" PRIu64 " done, %" PRIu64 " failed, %" PRIu64 " running, %" PRIu64 " not started",
             json_number_at(tasks, "done"), json_number_at(tasks, "failed"), json_number_at(tasks, "running"),
             json_number_at(tasks, "waiting"));
    return result;
}

static void add_plan(struct table *table, const json_t *job)
{
    const json_t *value;

    if (begin_field(table, job, "array", "task"))
        table_add(table, "%s", job_label(job).text);
    if ((value = begin_field(table, job, "tasks", "tasks")))
        table_add(table, "%s", describe_tasks(value).text);
    if ((value = begin_field(table, job, "after", "after")))
        cell_list(table, value, NULL);
    if (begin_field(table, job, "retries", "retries"))
        table_add(table, "%" PRIu64 " of %" PRIu64 " used", json_number_at(job, "attempts"),
                  json_number_at(job, "retries"));
    if (begin_field(table, job, "retried_as", "run again as"))
        table_add(table, "%" PRIu64, json_number_at(job, "retried_as"));
    if (begin_field(table, job, "terminal", "terminal"))
        table_add(table, "its own");
    add_date(table, "booked for", json_number_at(job, "starts_usec"));
}

static void print_details(const json_t *job)
{
    static const char *const texts[] = {"name", "state", "reason",    "user",
                                        "pool", "queue", "directory", "output"};
    struct table table = table_new((const char *[]){"", "", NULL});
    const json_t *value;

    if (begin_field(&table, job, "id", "job"))
        table_add(&table, "%" PRIu64, json_number_at(job, "id"));
    if (begin_field(&table, job, "command", "command"))
        cell_command(&table, job);
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (json_string_length(json_object_get(job, texts[i])) > 0 &&
            (value = begin_field(&table, job, texts[i], texts[i])))
            table_add_bytes(&table, value);
    if (begin_field(&table, job, "exit_code", "exit status"))
        table_add(&table, "%" PRIu64, json_number_at(job, "exit_code"));
    add_plan(&table, job);
    if (begin_field(&table, job, "resources", "asked"))
        cell_resources(&table, job);
    if ((value = begin_field(&table, job, "conditions", "conditions")))
        cell_list(&table, value, NULL);
    if (begin_field(&table, job, "spread", "placement"))
        table_add(&table, "spread");
    if ((value = begin_field(&table, job, "bitstream", "bitstream")))
        table_add(&table, "%s%s%s, SHA-256 %s", json_text_at(value, "name"),
                  *json_text_at(value, "image") ? ", " : "", json_text_at(value, "image"),
                  json_text_at(value, "sha256"));
    if ((value = begin_field(&table, job, "devices", "devices")))
        cell_list(&table, value, NULL);
    if ((value = begin_field(&table, job, "pids", "processes")))
        cell_list(&table, value, NULL);
    if (begin_field(&table, job, "time_limit_usec", "time limit"))
        table_add(&table, "%s", format_duration(json_number_at(job, "time_limit_usec")).text);
    if (begin_field(&table, job, "priority", "priority"))
        table_add(&table, "%d", (int)json_number_at(job, "priority"));
    if (begin_field(&table, job, "no_borrow", "may borrow"))
        table_add(&table, "no");
    if (json_number_at(job, "preemptions") && begin_field(&table, job, "preemptions", "preemptions"))
        table_add(&table, "%" PRIu64, json_number_at(job, "preemptions"));
    add_date(&table, "submitted", json_number_at(job, "submitted_usec"));
    add_date(&table, "started", json_number_at(job, "started_usec"));
    add_date(&table, "ended", json_number_at(job, "ended_usec"));

    value = json_object_get(job, "environment");
    for (size_t i = 0; i < json_array_size(value); i++) {
        table_add(&table, "%s", i ? "" : "environment");
        table_add_bytes(&table, json_array_get(value, i));
    }
    table_print(&table);
}

/* `extra` is a switch of Show to turn on, or NULL. */
static int fetch_job(struct cli *cli, const char *extra, json_t **ret_job)
{
    auto_json json_t *reply = NULL;
    struct job_name name = {0};
    uint64_t id = 0;

    int r = cli_expect_arguments(cli, 1, 1, "a job id");
    if (r == 0)
        r = job_name_parse(cli->argv[optind], &name, &cli->err);
    if (r == 0)
        r = job_name_resolve(cli, name, &id);
    /* All that is true of such a task is true of its array. */
    if (r == -EAGAIN || r == -ECANCELED) {
        log_line("%s", cli->err.message);
        id = name.id;
        r = 0;
    }
    if (r == 0)
        r = cli_call(cli, "Show",
                     json_pack("{s:I, s:b}", "id", (json_int_t)id, extra ?: "environment", extra != NULL),
                     &reply);
    if (r < 0)
        return r;
    *ret_job = json_incref(json_object_get(reply, "job"));
    job_add_user(*ret_job);
    return 0;
}

static int show_job(struct cli *cli)
{
    auto_json json_t *job = NULL;
    int with_environment = 0, as_json = 0;

    cli_read_switches(cli, ":",
                      (struct option[]){{"env", no_argument, &with_environment, 1},
                                        {"json", no_argument, &as_json, 1},
                                        {0}});
    int r = fetch_job(cli, with_environment ? "environment" : NULL, &job);
    if (r == 0 && as_json)
        print_json(job, false);
    else if (r == 0)
        print_details(job);
    return r;
}

const struct command command_show = {
    "show",
    show_job,
    "Describe one job",
    "Usage: allot show [--env] [--json] (ID | ARRAY.TASK)\n\n"
    "  --env    Also the environment that it was submitted with (owner or admin only)\n"
    "  --json   An object, for programs\n",
};

static int explain_job(struct cli *cli)
{
    auto_json json_t *job = NULL;
    int as_json = 0;

    cli_read_switches(cli, ":", (struct option[]){{"json", no_argument, &as_json, 1}, {0}});
    int r = fetch_job(cli, "estimate", &job);
    if (r < 0)
        return r;
    if (as_json) {
        print_json(job, false);
        return 0;
    }

    auto_free char *reason = json_dup_bytes(json_object_get(job, "reason"));
    auto_buffer struct buffer line = {0};
    const char *state = json_text_at(job, "state");
    if (json_number_at(job, "ended_usec"))
        buffer_printf(&line, "ended as %s after %s", state, job_elapsed(job).text);
    else
        buffer_printf(&line, "has been %s for %s", state, job_elapsed(job).text);
    if (reason) {
        buffer_printf(&line, ": ");
        text_append_printable(&line, reason);
    } else if (json_number_at(job, "exit_code")) {
        buffer_printf(&line, ": exit status %" PRIu64, json_number_at(job, "exit_code"));
    }
    printf("%s %s %s\n", json_number_at(job, "array") ? "task" : "job", job_label(job).text, line.data);
    if (json_object_get(job, "tasks"))
        printf("its tasks: %s\n", describe_tasks(json_object_get(job, "tasks")).text);
    if (json_number_at(job, "estimated_start_usec"))
        printf("it should start in about %s, if jobs run to their time limits\n",
               format_duration(usec_between(date_usec(), json_number_at(job, "estimated_start_usec"))).text);
    return 0;
}

const struct command command_why = {
    "why",
    explain_job,
    "Say what a job is waiting for, or why it ended",
    "Usage: allot why [--json] (ID | ARRAY.TASK)\n",
};
