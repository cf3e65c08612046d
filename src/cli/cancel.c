/* allot cancel: by id, by range or by filter. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/filter.h"
#include "cli/ids.h"
#include "model/state.h"

#include <inttypes.h>

enum {
    FLAG_GRACE = FILTER_FLAGS_END,
    FLAG_NO_WAIT,
    FLAG_ALL_USERS
};

struct id_range {
    uint64_t first, last;
    bool is_named; /* one job, which is cancelled whoever's it is, and must exist */
};

struct cancelling {
    uint64_t grace_usec;
    bool no_wait, all_users;
    struct filter_flags flags;
    json_t *filter;
    struct buffer ranges;         /* of struct id_range */
    struct buffer named, matched; /* ids that have been cancelled */
    uint64_t n_refused;
    bool has_searched, has_failed;
};

static void cancelling_done(struct cancelling *cancelling)
{
    json_decref(cancelling->filter);
    buffer_clear(&cancelling->ranges);
    buffer_clear(&cancelling->named);
    buffer_clear(&cancelling->matched);
}

static int read_flags(struct cli *cli, struct cancelling *cancelling)
{
    static const struct option flags[] = {{"grace", required_argument, NULL, FLAG_GRACE},
                                          {"no-wait", no_argument, NULL, FLAG_NO_WAIT},
                                          {"all-users", no_argument, NULL, FLAG_ALL_USERS},
                                          FILTER_FLAGS,
                                          {0}};
    int r = 0;

    for (int flag; r == 0 && (flag = cli_next_flag(cli, ":" FILTER_SHORT_FLAGS, flags)) != -1;)
        if (flag == FLAG_GRACE)
            r = cli_read_duration(cli, "--grace", &cancelling->grace_usec);
        else if (flag == FLAG_NO_WAIT)
            cancelling->no_wait = true;
        else if (flag == FLAG_ALL_USERS)
            cancelling->all_users = true;
        else
            filter_flags_take(&cancelling->flags, flag);
    if (r < 0)
        return r;
    if (cancelling->all_users && (cancelling->flags.mine || cancelling->flags.user))
        return error_say(&cli->err, EINVAL, "--all-users cannot go with --mine or --user");

    /* An admin's slip must not end everyone's work. */
    cancelling->flags.mine |= !cancelling->flags.user && !cancelling->all_users;
    r = cli_expect_arguments(cli, !cancelling->flags.is_given && !cancelling->all_users, -1,
                             "a job id, a range or a filter");
    return r < 0 ? r : filter_flags_convert(cli, &cancelling->flags, &cancelling->filter);
}

static int read_range(struct cli *cli, const char *text, struct id_range *range)
{
    auto_free char *copy = must(strdup(text));
    char *last = copy, *first = strsep(&last, "-");

    if (!last) {
        int r = job_name_read(cli, text, &range->first);
        range->last = range->first;
        return r;
    }
    range->is_named = false;
    if (parse_count(first, &range->first, &cli->err) < 0 || parse_count(last, &range->last, &cli->err) < 0)
        return error_say(&cli->err, EINVAL, "'%s' is not a job id, or a range such as 10-500", text);
    return range->first > range->last ? error_say(&cli->err, EINVAL, "the range %s is empty", text) : 0;
}

static int read_ranges(struct cli *cli, struct cancelling *cancelling)
{
    uint64_t array_id = json_number_at(cancelling->filter, "array");

    for (int i = optind; i < cli->argc; i++) {
        struct id_range range = {.is_named = !cancelling->flags.is_given};
        int r = read_range(cli, cli->argv[i], &range);
        if (r < 0)
            return r;
        buffer_append(&cancelling->ranges, &range, sizeof range);
    }
    if (cancelling->ranges.size > 0)
        return 0;

    /* Without the array itself, more tasks would take the place of those that end. */
    struct id_range whole = {0, INT64_MAX};
    if (array_id && !cancelling->flags.states) {
        whole = (struct id_range){array_id, array_id};
        json_object_del(cancelling->filter, "array");
    }
    buffer_append(&cancelling->ranges, &whole, sizeof whole);
    return 0;
}

static int cancel_range(struct cli *cli, struct cancelling *cancelling, struct id_range range)
{
    auto_json json_t *reply = NULL;

    if (range.is_named) {
        int r = allot_cancel(cli->client, range.first, cancelling->grace_usec, &cli->err);
        if (r == 0)
            buffer_append(&cancelling->named, &range.first, sizeof range.first);
        return r;
    }

    json_object_set_new(cancelling->filter, "first", json_integer((json_int_t)range.first));
    json_object_set_new(cancelling->filter, "last", json_integer((json_int_t)range.last));
    int r = cli_call(cli, "CancelAll",
                     json_pack("{s:O, s:I}", "filter", cancelling->filter, "grace_usec",
                               (json_int_t)cancelling->grace_usec),
                     &reply);
    const json_t *ids = json_object_get(reply, "ids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        buffer_append(&cancelling->matched, &(uint64_t){(uint64_t)json_integer_value(json_array_get(ids, i))},
                      sizeof(uint64_t));
    cancelling->n_refused += json_number_at(reply, "refused");
    cancelling->has_searched |= r == 0;
    return r;
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static int await_if_matched(struct cli *cli, json_t *listed, void *userdata)
{
    const struct buffer *matched = userdata;
    auto_allot_job struct allot_job *job = NULL;
    uint64_t id = json_number_at(listed, "id");

    return bsearch(&id, matched->data, matched->size / sizeof id, sizeof id, compare_ids)
               ? allot_wait(cli->client, id, &job, &cli->err)
               : 0;
}

/* Those that were waiting have gone already, and may be very many. */
static int await_matched(struct cli *cli, struct buffer *matched)
{
    uint64_t *ids = (void *)matched->data;
    size_t count = matched->size / sizeof *ids;
    if (count == 0)
        return 0;

    qsort(ids, count, sizeof *ids, compare_ids);
    return jobs_visit(cli,
                      json_pack("{s:{s:I, s:I, s:[s]}}", "filter", "first", (json_int_t)ids[0], "last",
                                (json_int_t)ids[count - 1], "states", "running"),
                      await_if_matched, matched);
}

static int await_named(struct cli *cli, const struct buffer *ids)
{
    VECTOR_FOREACH(const uint64_t, id, ids) {
        auto_allot_job struct allot_job *job = NULL;
        int r = allot_wait(cli->client, *id, &job, &cli->err);
        if (r < 0)
            return r;
        if (job->state != ALLOT_CANCELLED)
            log_line("job %" PRIu64 " had already ended: %s", *id, job_state_name(job->state));
    }
    return 0;
}

static void report_matches(const struct cancelling *cancelling)
{
    size_t count = cancelling->matched.size / sizeof(uint64_t);

    if (count > 0 || cancelling->n_refused == 0)
        log_line("cancelled %zu job%s%s", count, count == 1 ? "" : "s",
                 cancelling->flags.mine ? " of yours" : "");
    if (cancelling->n_refused > 0)
        log_line("left %" PRIu64 " that only their owner or an admin may cancel", cancelling->n_refused);
}

static int cancel_jobs(struct cli *cli)
{
    __attribute__((cleanup(cancelling_done))) struct cancelling cancelling = {DEFAULT_GRACE_USEC};

    int r = read_flags(cli, &cancelling);
    if (r == 0)
        r = read_ranges(cli, &cancelling);
    if (r == 0)
        r = cli_connect(cli);
    if (r < 0)
        return r;

    /* Last first: ending an earlier job would start the later ones that are about to be cancelled. */
    for (size_t i = cancelling.ranges.size / sizeof(struct id_range); i-- > 0;)
        if (cancel_range(cli, &cancelling, ((const struct id_range *)(void *)cancelling.ranges.data)[i]) <
            0) {
            log_line("%s", cli->err.message);
            cancelling.has_failed = true;
        }
    if (cancelling.has_searched)
        report_matches(&cancelling);
    if (!cancelling.no_wait &&
        ((r = await_named(cli, &cancelling.named)) < 0 || (r = await_matched(cli, &cancelling.matched)) < 0))
        return r;
    return cancelling.has_failed || cancelling.n_refused > 0 ? ALLOT_EXIT_FAILURE : 0;
}

const struct command command_cancel = {
    "cancel",
    cancel_jobs,
    "End jobs, and return when they have gone",
    "Usage: allot cancel [OPTIONS] [ID | ARRAY.TASK | FIRST-LAST]...\n\n"
    "      --grace DURATION   Time between TERM and KILL, for every process of the job (default 10s)\n"
    "      --no-wait          Return as soon as the cancel is recorded\n\n"
    "Filters, which must all hold:\n" FILTER_HELP "      --all-users        Anyone's that you may cancel\n\n"
    "A range or a filter takes only your own jobs, unless you add --user or --all-users.\n",
};
