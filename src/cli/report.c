/* allot report: what users and queues have held, how much of it was idle, and how long they waited. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/trim.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/table.h"

#include <inttypes.h>
#include <sys/param.h>

#define SECONDS_PER_HOUR 3600

struct layout {
    bool by_user, by_queue;
    int as_json, as_csv;
};

static bool parse_local_date(const char *text, uint64_t *ret_usec)
{
    struct tm parts = {.tm_isdst = -1};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);

    if (rest && *rest)
        rest = strptime(rest + (*rest == 'T' || *rest == 't'), "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &parts);

    /* mktime would turn 30 February into a day in March. */
    int day = parts.tm_mday;
    time_t seconds = mktime(&parts);
    *ret_usec = (uint64_t)MAX(seconds, 0) * USEC_PER_SEC;
    return rest && !*rest && parts.tm_mday == day && strspn(text, "0123456789") == 4;
}

static int read_moment(struct cli *cli, const char *flag, const char *key, json_t *parameters)
{
    auto_free char *copy = must(strdup(optarg));
    const char *text = trim(copy, " \t\r\n");
    double bare_number;
    uint64_t usec;

    /* A bare number may be a year, days or a Unix time, and a colon a time of day. */
    if (!parse_decimal(text, &bare_number) && !strchr(text, ':') &&
        parse_duration(text, &usec, &cli->err) == 0)
        usec = usec_between(usec, date_usec());
    else if (!parse_local_date(text, &usec))
        return error_say(
            &cli->err, EINVAL,
            "%s: '%s' is neither a date such as 2027-01-31 or '2027-01-31 09:00', nor a time ago "
            "such as 7d, of up to ten years",
            flag, optarg);
    json_object_set_new(parameters, key, json_integer((json_int_t)usec));
    return 0;
}

static int read_grouping(struct cli *cli, struct layout *layout)
{
    auto_free char *copy = must(strdup(optarg));

    layout->by_user = layout->by_queue = false;
    for (char *rest = copy; rest;) {
        const char *word = trim(strsep(&rest, ","), " ");

        if (strcasecmp(word, "user") == 0)
            layout->by_user = true;
        else if (strcasecmp(word, "queue") == 0)
            layout->by_queue = true;
        else
            return error_say(&cli->err, EINVAL, "--by takes user, queue or user,queue, not '%s'", optarg);
    }
    return 0;
}

static int read_flags(struct cli *cli, struct layout *layout, json_t *parameters)
{
    const struct option flags[] = {
        {"since", required_argument, NULL, 's'},  {"until", required_argument, NULL, 'u'},
        {"by", required_argument, NULL, 'b'},     {"json", no_argument, &layout->as_json, 1},
        {"csv", no_argument, &layout->as_csv, 1}, {0},
    };
    int r = 0;

    for (int flag; r == 0 && (flag = cli_next_flag(cli, ":", flags)) != -1;)
        if (flag == 's')
            r = read_moment(cli, "--since", "since_usec", parameters);
        else if (flag == 'u')
            r = read_moment(cli, "--until", "until_usec", parameters);
        else if (flag == 'b')
            r = read_grouping(cli, layout);
    if (r == 0 && layout->as_json && layout->as_csv)
        return error_say(&cli->err, EINVAL, "choose one of --json and --csv");
    return r < 0 ? r : cli_expect_arguments(cli, 0, 0, "");
}

static double figure(const json_t *row, const char *key)
{
    return json_number_value(json_object_get(row, key));
}

static void add_figures(json_t *sum, const json_t *usage)
{
    static const char *const counts[] = {"jobs", "failed"};
    static const char *const times[] = {"held_seconds", "watched_seconds", "idle_seconds", "wait_seconds"};

    for (size_t i = 0; i < ELEMENTS(counts); i++)
        json_object_set_new(sum, counts[i],
                            json_integer((json_int_t)(figure(sum, counts[i]) + figure(usage, counts[i]))));
    for (size_t i = 0; i < ELEMENTS(times); i++)
        json_object_set_new(sum, times[i], json_real(figure(sum, times[i]) + figure(usage, times[i])));

    double longest = MAX(figure(sum, "longest_wait_seconds"), figure(usage, "longest_wait_seconds"));
    double watched = figure(sum, "watched_seconds"), jobs = figure(sum, "jobs");
    json_object_set_new(sum, "longest_wait_seconds", json_real(longest));
    json_object_set_new(sum, "mean_wait_seconds",
                        jobs > 0 ? json_real(figure(sum, "wait_seconds") / jobs) : json_null());
    json_object_set_new(sum, "device_hours", json_real(figure(sum, "held_seconds") / SECONDS_PER_HOUR));
    json_object_set_new(sum, "idle_share",
                        watched > 0 ? json_real(figure(sum, "idle_seconds") / watched) : json_null());
}

/* Each resource together, jobs with no device last, and within each the heaviest users first. */
static int compare_rows(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    const char *resource_a = json_text_at(a, "resource"), *resource_b = json_text_at(b, "resource");
    double held_a = figure(a, "held_seconds"), held_b = figure(b, "held_seconds");

    return !*resource_a - !*resource_b ?: strcmp(resource_a, resource_b) ?: (held_a < held_b) - (held_a > held_b)
        ?: strcmp(json_text_at(a, "user"), json_text_at(b, "user"))
        ?: strcmp(json_text_at(a, "queue"), json_text_at(b, "queue"));
}

static json_t *group_rows(const json_t *usages, const struct layout *layout)
{
    auto_json json_t *groups = json_object();
    auto_buffer struct buffer order = {0};
    json_t *rows = json_array();

    for (size_t i = 0; i < json_array_size(usages); i++) {
        const json_t *usage = json_array_get(usages, i);
        json_t *user = layout->by_user ? json_bytes(user_name(json_number_at(usage, "uid"))) : NULL;
        auto_json json_t *fresh = must(json_pack("{s:o*, s:O*, s:O*, s:O?}", "user", user, "uid",
                                                 user ? json_object_get(usage, "uid") : NULL, "queue",
                                                 layout->by_queue ? json_object_get(usage, "queue") : NULL,
                                                 "resource", json_object_get(usage, "resource")));
        auto_free char *key = must(json_dumps(fresh, 0));

        if (!json_object_get(groups, key)) {
            json_object_set(groups, key, fresh);
            buffer_append(&order, &fresh, sizeof(json_t *));
        }
        add_figures(json_object_get(groups, key), usage);
    }
    if (order.size > 0)
        qsort(order.data, order.size / sizeof(json_t *), sizeof(json_t *), compare_rows);
    VECTOR_FOREACH(json_t *, row, &order)
        json_array_append(rows, *row);
    return rows;
}

/* A spreadsheet takes a cell for a formula by its first character, quoted or not, and some skip spaces. */
static void print_csv_text(const json_t *string)
{
    auto_free char *bytes = json_dup_bytes(string);
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, bytes);
    const char *text = buffer_text(&printable);
    bool is_quoted = strpbrk(text, "\",; ");
    printf("%s%s", is_quoted ? "\"" : "", strspn(text + strspn(text, " "), "=+-@") ? "'" : "");
    for (; *text; text++)
        printf("%s%c", *text == '"' ? "\"" : "", *text);
    printf("%s", is_quoted ? "\"" : "");
}

static void print_csv(const json_t *rows, const struct layout *layout)
{
    static const char *const all_columns[] = {"user",
                                              "queue",
                                              "resource",
                                              "jobs",
                                              "failed",
                                              "device_hours",
                                              "watched_seconds",
                                              "idle_seconds",
                                              "idle_share",
                                              "mean_wait_seconds",
                                              "longest_wait_seconds"};
    auto_buffer struct buffer columns = {0}, heading = {0};

    for (size_t i = 0; i < ELEMENTS(all_columns); i++)
        if (i == 0 ? layout->by_user : i == 1 ? layout->by_queue : true)
            strings_add(&columns, all_columns[i]);
    strings_join(&columns, ",", &heading);
    puts(buffer_text(&heading));

    for (size_t i = 0; i < json_array_size(rows); i++) {
        STRINGS_FOREACH(column, &columns) {
            const json_t *cell = json_object_get(json_array_get(rows, i), column);

            if (column != columns.data)
                putchar(',');
            if (json_is_string(cell))
                print_csv_text(cell);
            else if (json_is_number(cell))
                printf("%.*f", json_is_real(cell) ? 6 : 0, json_number_value(cell));
        }
        putchar('\n');
    }
}

static void add_share(struct table *table, double part, double whole)
{
    if (whole > 0)
        table_add(table, "%.0f%%", 100 * part / whole);
    else
        table_add(table, "-");
}

static void add_wait(struct table *table, const json_t *row, const char *key)
{
    table_add(table, "%s",
              figure(row, "jobs") > 0 ? format_duration((uint64_t)(figure(row, key) * USEC_PER_SEC)).text
                                      : "-");
}

static void print_table(const json_t *reply, const json_t *rows, const struct layout *layout)
{
    const char *headings[] = {"USER",  "QUEUE",     "RESOURCE",   ">JOBS",         ">FAILED", ">DEVICE-HOURS",
                              ">IDLE", ">MEASURED", ">MEAN WAIT", ">LONGEST WAIT", NULL};

    printf("%s %s to ", json_array_size(rows) ? "From" : "Nothing ran from",
           format_date(json_number_at(reply, "since_usec")).text);
    printf("%s\n", format_date(json_number_at(reply, "until_usec")).text);
    if (json_array_size(rows) == 0)
        return;

    if (!layout->by_queue)
        headings[1] = headings[0];
    struct table table = table_new(headings + !(layout->by_user && layout->by_queue));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);

        if (layout->by_user)
            table_add_bytes(&table, json_object_get(row, "user"));
        if (layout->by_queue && *json_text_at(row, "queue"))
            table_add_bytes(&table, json_object_get(row, "queue"));
        else if (layout->by_queue)
            table_add(&table, "(pool)");
        table_add_bytes(&table, json_object_get(row, "resource"));
        table_add(&table, "%" PRIu64, json_number_at(row, "jobs"));
        table_add(&table, "%" PRIu64, json_number_at(row, "failed"));
        table_add(&table, "%.2f", figure(row, "device_hours"));
        add_share(&table, figure(row, "idle_seconds"), figure(row, "watched_seconds"));
        add_share(&table, figure(row, "watched_seconds"), figure(row, "held_seconds"));
        add_wait(&table, row, "mean_wait_seconds");
        add_wait(&table, row, "longest_wait_seconds");
    }
    table_print(&table);
}

static int report(struct cli *cli)
{
    auto_json json_t *parameters = json_object(), *reply = NULL;
    struct layout layout = {true, true};

    int r = read_flags(cli, &layout, parameters);
    if (r == 0)
        r = cli_call(cli, "GetReport", take_pointer(&parameters), &reply);
    if (r < 0)
        return r;

    json_t *rows = group_rows(json_object_get(reply, "rows"), &layout);
    json_object_set_new(reply, "rows", rows);
    if (layout.as_json)
        print_json(reply, false);
    else if (layout.as_csv)
        print_csv(rows, &layout);
    else
        print_table(reply, rows, &layout);
    return 0;
}

const struct command command_report = {
    "report",
    report,
    "Show device-hours, idle share and waits by user and queue",
    "Usage: allot report [--since T] [--until T] [--by user|queue|user,queue] [--json|--csv]\n\n"
    "  --since T  From a local date (2027-01-31, '2027-01-31 09:00') or a time ago (7d); else from the "
    "start\n"
    "  --until T  Up to then; else up to now. The period is widened to whole quarter-hours\n"
    "  --by WHAT  What each row is for (user,queue)\n\n"
    "MEASURED is the part of the device-hours whose use is known, and IDLE the part of that which was idle.\n"
    "A job that is retried or preempted counts once for each run.\n",
};
