/* allot ps: the jobs, with each array's running tasks beneath it. */
#include "base/cleanup.h"
#include "base/names.h"
#include "cli/cells.h"
#include "cli/filter.h"
#include "cli/ids.h"

#include <inttypes.h>

struct listing {
    bool all, as_json;
    uint64_t last; /* 0: no limit */
    json_t *filter;
    json_t *device_names;
    json_t *newest; /* for `last`, until they can be shown oldest first */
    struct table table;
    size_t n_printed;
};

static void listing_done(struct listing *listing)
{
    json_decref(listing->filter);
    json_decref(listing->device_names);
    json_decref(listing->newest);
}

int cli_find_user(struct cli *cli, const char *name, uint64_t *ret_uid)
{
    auto_account struct named_account account = {};
    int r = names_find(name, false, &account, &cli->err);

    if (r == 0)
        *ret_uid = account.id;
    return r;
}

static void add_state(struct table *table, const json_t *job)
{
    const json_t *tasks = json_object_get(job, "tasks");
    const char *state = json_text_at(job, "state");

    if (tasks)
        table_add(table, "%s %" PRIu64 "/%" PRIu64, state,
                  json_number_at(tasks, "done") + json_number_at(tasks, "failed"),
                  json_number_at(tasks, "total"));
    else if (strcmp(state, "failed") == 0)
        table_add(table, "failed (%" PRIu64 ")", json_number_at(job, "exit_code"));
    else
        table_add(table, "%s", state);
}

static void add_reason(struct table *table, const json_t *job)
{
    auto_free char *reason = json_dup_bytes(json_object_get(job, "reason"));
    uint64_t failed = json_number_at(json_object_get(job, "tasks"), "failed");

    if (failed > 0 && !json_number_at(job, "ended_usec"))
        table_add(table, "%" PRIu64 " failed%s%s", failed, reason ? "; " : "", reason ?: "");
    else
        table_add(table, "%s", reason ?: "-");
}

static void add_row(struct table *table, const json_t *job, const json_t *device_names)
{
    table_add(table, "%s", job_label(job).text);
    table_add(table, "%s", user_name(json_number_at(job, "uid")));
    if (json_object_get(job, "pool"))
        table_add(table, "pool %s", json_text_at(job, "pool"));
    else
        table_add_bytes(table, json_object_get(job, "queue"));
    add_state(table, job);
    cell_resources(table, job);
    cell_list(table, json_object_get(job, "devices"), device_names);
    table_add(table, "%s", job_elapsed(job).text);
    if (json_object_get(job, "name"))
        table_add_bytes(table, json_object_get(job, "name"));
    else
        cell_command(table, job);
    add_reason(table, job);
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

static int show_one(struct cli *cli, json_t *job, void *userdata)
{
    struct listing *listing = userdata;

    if (listing->as_json) {
        job_add_user(job);
        fputs(listing->n_printed++ ? ",\n" : "[\n", stdout);
        print_json(job, true);
        return 0;
    }
    add_row(&listing->table, job, listing->device_names);
    if (!json_object_get(listing->filter, "no_tasks") ||
        !json_number_at(json_object_get(job, "tasks"), "running"))
        return 0;
    return jobs_visit(cli, json_pack("{s:{s:O}}", "filter", "array", json_object_get(job, "id")), show_one,
                      listing);
}

static int keep_newest(struct cli *cli, json_t *job, void *userdata)
{
    struct listing *listing = userdata;

    json_array_append(listing->newest, job);
    return json_array_size(listing->newest) == listing->last;
}

static int show_all(struct cli *cli, struct listing *listing)
{
    json_t *parameters = json_pack("{s:b, s:O}", "all", listing->all, "filter", listing->filter);
    if (!listing->last)
        return jobs_visit(cli, parameters, show_one, listing);

    json_object_set_new(parameters, "newest_first", json_true());
    json_object_set_new(parameters, "limit", json_integer((json_int_t)listing->last));
    listing->newest = json_array();
    int r = jobs_visit(cli, parameters, keep_newest, listing);
    for (size_t i = json_array_size(listing->newest); r == 0 && i-- > 0;)
        r = show_one(cli, json_array_get(listing->newest, i), listing);
    return r;
}

static int read_flags(struct cli *cli, struct listing *listing)
{
    static const struct option flags[] = {{"all", no_argument, NULL, 'a'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"last", required_argument, NULL, 'n'},
                                          FILTER_FLAGS,
                                          {0}};
    struct filter_flags filter = {0};

    for (int flag; (flag = cli_next_flag(cli, ":an:" FILTER_SHORT_FLAGS, flags)) != -1;)
        if (flag == 'a')
            listing->all = true;
        else if (flag == 'j')
            listing->as_json = true;
        else if (flag != 'n')
            filter_flags_take(&filter, flag);
        else if (parse_count(optarg, &listing->last, &cli->err) < 0 || listing->last == 0)
            return error_say(&cli->err, EINVAL, "--last: '%s' is not a whole number from 1", optarg);

    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r == 0)
        r = filter_flags_convert(cli, &filter, &listing->filter);
    if (r < 0)
        return r;

    listing->all |= listing->last || filter.states || filter.array;
    if (!listing->as_json && !filter.states && !filter.array)
        json_object_set_new(listing->filter, "no_tasks", json_true());
    return 0;
}

static int list_jobs(struct cli *cli)
{
    __attribute__((cleanup(listing_done))) struct listing listing = {.device_names = json_object()};
    auto_json json_t *array = NULL;

    int r = read_flags(cli, &listing);
    if (r == 0 && listing.as_json) {
        r = show_all(cli, &listing);
        if (r == 0)
            puts(listing.n_printed ? "\n]" : "[\n]");
        return r;
    }
    if (r == 0)
        r = load_device_names(cli, listing.device_names);
    if (r == 0 && json_object_get(listing.filter, "array"))
        r = job_fetch(cli, json_number_at(listing.filter, "array"), &array);
    if (r < 0)
        return r;

    listing.table = table_new((const char *[]){">ID", "USER", "QUEUE", "STATE", "ASKED", "DEVICES", ">TIME",
                                               "~COMMAND", "~REASON", NULL});
    if (array)
        add_row(&listing.table, array, listing.device_names);
    r = show_all(cli, &listing);
    table_print(&listing.table);
    return r;
}

const struct command command_ps = {
    "ps",
    list_jobs,
    "List the jobs that are waiting or running, and the devices they hold",
    "Usage: allot ps [OPTIONS]\n\n"
    "  -a, --all              Also the jobs that have ended\n"
    "  -n, --last N           Only the newest N\n"
    "      --json             An array, for programs\n\n"
    "Filters, which must all hold:\n" FILTER_HELP "\n"
    "An array is one row, with how many of its tasks have ended; those that run follow as ARRAY.TASK.\n"
    "--last, --state and --array also look at jobs that have ended.\n",
};
