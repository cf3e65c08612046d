/* The commands that describe jobs. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "model/resource.h"
#include "model/state.h"

#include <inttypes.h>

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=%@:,./"

static void add_user(json_t *job)
{
    json_object_set_new(job, "user", json_bytes(user_name(json_number_at(job, "uid"))));
}

static void add_command(struct table *table, const json_t *job)
{
    auto_buffer struct buffer words = {0}, line = {0};

    json_to_strings(json_object_get(job, "command"), &words);
    STRINGS_FOREACH(word, &words) {
        bool is_plain = *word && !word[strspn(word, SHELL_SAFE)];

        buffer_printf(&line, "%s%s", line.size ? " " : "", is_plain ? word : "'");
        for (const char *rest = word; !is_plain;) {
            size_t length = strcspn(rest, "'");

            buffer_append(&line, rest, length);
            buffer_printf(&line, rest[length] ? "'\\''" : "'");
            if (!rest[length])
                break;
            rest += length + 1;
        }
    }
    table_add(table, "%s", line.size ? line.data : "(lease)");
}

static void add_resources(struct table *table, const json_t *job)
{
    auto_buffer struct buffer line = {0};
    const char *name;
    json_t *amount;

    json_object_foreach(json_object_get(job, "resources"), name, amount)
        buffer_printf(&line, "%s%s=%s", line.size ? "," : "", name,
                      format_amount(name, (uint64_t)json_integer_value(amount)).text);
    table_add(table, "%s", line.size ? line.data : "-");
}

/* `names` maps ids, which may be UUIDs, to short names; it may be NULL. */
static void add_list(struct table *table, const json_t *list, const json_t *names)
{
    auto_buffer struct buffer line = {0};

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *id = json_string_value(item);

        if (id)
            buffer_printf(&line, "%s%s", i ? "," : "", json_string_value(json_object_get(names, id)) ?: id);
        else
            buffer_printf(&line, "%s%lld", i ? " " : "", json_integer_value(item));
    }
    table_add(table, "%s", line.size ? line.data : "-");
}

/* How long it has run, or else waited. */
static struct short_text elapsed(const json_t *job)
{
    return format_duration(
        usec_between(json_number_at(job, "started_usec") ?: json_number_at(job, "submitted_usec"),
                     json_number_at(job, "ended_usec") ?: date_usec()));
}

static void add_row(struct table *table, const json_t *job, const json_t *device_names)
{
    table_add(table, "%" PRIu64, json_number_at(job, "id"));
    table_add(table, "%s", user_name(json_number_at(job, "uid")));
    if (json_object_get(job, "pool"))
        table_add(table, "pool %s", json_text_at(job, "pool"));
    else
        table_add_bytes(table, json_object_get(job, "queue"));
    if (strcmp(json_text_at(job, "state"), "failed") == 0)
        table_add(table, "failed (%" PRIu64 ")", json_number_at(job, "exit_code"));
    else
        table_add(table, "%s", json_text_at(job, "state"));
    add_resources(table, job);
    add_list(table, json_object_get(job, "devices"), device_names);
    table_add(table, "%s", elapsed(job).text);
    if (json_object_get(job, "name"))
        table_add_bytes(table, json_object_get(job, "name"));
    else
        add_command(table, job);
    table_add_bytes(table, json_object_get(job, "reason"));
}

static int load_device_names(struct cli *cli, json_t *names)
{
    auto_json json_t *reply = NULL;
    int r = cli_call(cli, "ListDevices", json_object(), &reply);
    const json_t *devices = json_object_get(reply, "devices");

    for (size_t i = 0; i < json_array_size(devices); i++)
        json_object_set(names, json_text_at(json_array_get(devices, i), "id"),
                        json_object_get(json_array_get(devices, i), "name"));
    return r;
}

/* With no table, prints the jobs as the elements of a JSON array. */
static int list_pages(struct cli *cli, bool all, struct table *table, const json_t *device_names)
{
    const char *separator = "\n";
    uint64_t after = 0;

    do {
        auto_json json_t *page = NULL;
        int r =
            cli_call(cli, "ListJobs", json_pack("{s:b, s:I}", "all", all, "after", (json_int_t)after), &page);
        if (r < 0)
            return r;

        const json_t *jobs = json_object_get(page, "jobs");
        for (size_t i = 0; i < json_array_size(jobs); i++) {
            json_t *job = json_array_get(jobs, i);

            if (table) {
                add_row(table, job, device_names);
                continue;
            }
            add_user(job);
            fputs(separator, stdout);
            print_json(job, true);
            separator = ",\n";
        }
        after = json_number_at(page, "next");
    } while (after);
    return 0;
}

static int list_jobs(struct cli *cli)
{
    auto_json json_t *device_names = json_object();
    int all = 0, as_json = 0;

    cli_read_switches(
        cli, ":a", (struct option[]){{"all", no_argument, &all, 1}, {"json", no_argument, &as_json, 1}, {0}});
    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r == 0)
        r = as_json ? cli_connect(cli) : load_device_names(cli, device_names);
    if (r < 0)
        return r;

    if (as_json) {
        putchar('[');
        r = list_pages(cli, all, NULL, NULL);
        if (r == 0)
            puts("\n]");
        return r;
    }

    struct table table = table_new((const char *[]){">ID", "USER", "QUEUE", "STATE", "ASKED", "DEVICES",
                                                    ">TIME", "~COMMAND", "~REASON", NULL});
    r = list_pages(cli, all, &table, device_names);
    table_print(&table);
    return r;
}

const struct command command_ps = {
    "ps",
    list_jobs,
    "List the jobs that are waiting or running, and the devices they hold",
    "Usage: allot ps [--all] [--json]\n\n"
    "  -a, --all   Also the jobs that have ended\n"
    "  --json      An array, for programs\n",
};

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

static void print_details(const json_t *job)
{
    static const char *const texts[] = {"name", "state", "reason",    "user",
                                        "pool", "queue", "directory", "output"};
    struct table table = table_new((const char *[]){"", "", NULL});
    const json_t *value;

    if (begin_field(&table, job, "id", "job"))
        table_add(&table, "%" PRIu64, json_number_at(job, "id"));
    if (begin_field(&table, job, "command", "command"))
        add_command(&table, job);
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (json_string_length(json_object_get(job, texts[i])) > 0 &&
            (value = begin_field(&table, job, texts[i], texts[i])))
            table_add_bytes(&table, value);
    if (begin_field(&table, job, "exit_code", "exit status"))
        table_add(&table, "%" PRIu64, json_number_at(job, "exit_code"));
    if (begin_field(&table, job, "resources", "asked"))
        add_resources(&table, job);
    if ((value = begin_field(&table, job, "conditions", "conditions")))
        add_list(&table, value, NULL);
    if (begin_field(&table, job, "spread", "placement"))
        table_add(&table, "spread");
    if ((value = begin_field(&table, job, "bitstream", "bitstream")))
        table_add(&table, "%s%s%s, SHA-256 %s", json_text_at(value, "name"),
                  *json_text_at(value, "image") ? ", " : "", json_text_at(value, "image"),
                  json_text_at(value, "sha256"));
    if ((value = begin_field(&table, job, "devices", "devices")))
        add_list(&table, value, NULL);
    if ((value = begin_field(&table, job, "pids", "processes")))
        add_list(&table, value, NULL);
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
    uint64_t id;

    int r = cli_read_id(cli, &id);
    if (r == 0)
        r = cli_call(cli, "Show",
                     json_pack("{s:I, s:b}", "id", (json_int_t)id, extra ?: "environment", extra != NULL),
                     &reply);
    if (r < 0)
        return r;
    *ret_job = json_incref(json_object_get(reply, "job"));
    add_user(*ret_job);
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
    "Usage: allot show [--env] [--json] ID\n\n"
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
        buffer_printf(&line, "ended as %s after %s", state, elapsed(job).text);
    else
        buffer_printf(&line, "has been %s for %s", state, elapsed(job).text);
    if (reason) {
        buffer_printf(&line, ": ");
        text_append_printable(&line, reason);
    } else if (json_number_at(job, "exit_code")) {
        buffer_printf(&line, ": exit status %" PRIu64, json_number_at(job, "exit_code"));
    }
    printf("job %" PRIu64 " %s\n", json_number_at(job, "id"), line.data);
    if (json_number_at(job, "estimated_start_usec"))
        printf("it should start in about %s, if jobs run to their time limits\n",
               format_duration(usec_between(date_usec(), json_number_at(job, "estimated_start_usec"))).text);
    return 0;
}

const struct command command_why = {
    "why",
    explain_job,
    "Say what a job is waiting for, or why it ended",
    "Usage: allot why [--json] ID\n",
};
