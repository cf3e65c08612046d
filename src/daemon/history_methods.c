/* Who held what, and how much in all. */
#include "base/cleanup.h"
#include "daemon/history.h"
#include "daemon/methods.h"

#include <sys/param.h>

#define RUNS_DEFAULT 1000
#define RUNS_MAX 10000

/* Centuries away, and far from overflow when it is multiplied by a machine's devices. */
#define LATEST_DATE_USEC (UINT64_C(8000000000) * USEC_PER_SEC)

static int read_period(json_t *parameters, struct parameter other, struct period *ret_period,
                       struct allot_error *err)
{
    struct period period = {0, UNSET};
    int r = parameters_read(parameters,
                            (struct parameter[]){{"since_usec", PARAMETER_NUMBER, &period.since_usec},
                                                 {"until_usec", PARAMETER_NUMBER, &period.until_usec},
                                                 other,
                                                 {0}},
                            err);
    if (r < 0)
        return r;
    if (period.since_usec > period.until_usec)
        return error_say(err, EINVAL, "the period ends before it begins");

    *ret_period =
        (struct period){MIN(period.since_usec, LATEST_DATE_USEC), MIN(period.until_usec, LATEST_DATE_USEC)};
    return 0;
}

static json_t *view_run(const struct run *run)
{
    return json_pack("{s:I, s:o*, s:I, s:o, s:o, s:o*, s:I, s:o*, s:o}", "job", (json_int_t)run->job_id,
                     "name", json_bytes(run->name), "uid", (json_int_t)run->uid, "queue",
                     json_bytes(run->queue), "devices", json_from_strings(&run->devices), "share",
                     run->share < WHOLE_DEVICE ? json_real((double)run->share / WHOLE_DEVICE) : NULL,
                     "started_usec", (json_int_t)run->started_usec, "ended_usec",
                     run->ended_usec ? json_integer((json_int_t)run->ended_usec) : NULL, "state",
                     json_bytes(run->state));
}

int method_list_runs(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_runs struct buffer runs = {0};
    uint64_t limit = RUNS_DEFAULT;
    struct period period;

    int r = read_period(parameters, (struct parameter){"limit", PARAMETER_NUMBER, &limit}, &period, err);
    if (r < 0)
        return r;
    if (limit < 1 || limit > RUNS_MAX)
        return error_say(err, EINVAL, "'limit' must be from 1 to %d", RUNS_MAX);

    r = history_gather(connection->daemon, &runs, NULL, err);
    if (r != 0)
        return r < 0 ? r : METHOD_LATER;
    r = store_list_runs(connection->daemon->store, period, limit + 1, &runs, err);
    if (r < 0)
        return r;

    json_t *list = json_array();
    bool is_truncated = runs.size > limit * sizeof(struct run);
    VECTOR_FOREACH(const struct run, run, &runs)
        if (json_array_size(list) < limit)
            json_array_append_new(list, view_run(run));
    connection_reply(connection, json_pack("{s:o, s:b}", "runs", list, "truncated", is_truncated));
    return 0;
}

struct report {
    struct period period;
    struct tally *rows;
};

/* Of what came before the period, only the devices that were still held matter. */
static void add_to_report(struct tally_key key, const struct totals *totals, void *userdata)
{
    struct report *report = userdata;
    uint64_t at_usec = key.start_usec;

    key.start_usec = report->period.since_usec;
    if (at_usec < report->period.since_usec)
        tallies_add(&report->rows, key, key.start_usec, (struct totals){.held_change = totals->held_change});
    else if (at_usec < report->period.until_usec)
        tallies_add(&report->rows, key, at_usec, *totals);
}

static int compare_rows(const struct tally *a, const struct tally *b)
{
    if (a->key.uid != b->key.uid)
        return a->key.uid < b->key.uid ? -1 : 1;
    return strcmp(a->key.queue, b->key.queue) ?: strcmp(a->key.resource, b->key.resource);
}

static json_t *view_rows(const struct report *report)
{
    int64_t span_msec = (int64_t)((report->period.until_usec - report->period.since_usec) / USEC_PER_MSEC);
    json_t *list = json_array();

    TALLIES_FOREACH(row, report->rows)
    {
        const struct totals *totals = &row->totals;
        int64_t held = totals->held_change * span_msec - totals->held_delay;
        double held_seconds = (double)held / (1000.0 * WHOLE_DEVICE);
        /* A reading counts in the period in which it was taken, though it may stand for a little of the last.
         */
        double scale = totals->watched_seconds > held_seconds ? held_seconds / totals->watched_seconds : 1;

        if (totals->runs > 0 || held > 0)
            json_array_append_new(
                list,
                json_pack("{s:I, s:o, s:s?, s:I, s:I, s:f, s:f, s:f, s:f, s:f}", "uid",
                          (json_int_t)row->key.uid, "queue", json_bytes(row->key.queue), "resource",
                          *row->key.resource ? row->key.resource : NULL, "jobs", (json_int_t)totals->runs,
                          "failed", (json_int_t)totals->failed, "held_seconds", held_seconds,
                          "watched_seconds", MIN(totals->watched_seconds, held_seconds), "idle_seconds",
                          MIN(scale * totals->idle_seconds, held_seconds), "wait_seconds",
                          totals->wait_seconds, "longest_wait_seconds", totals->longest_wait_seconds));
    }
    return list;
}

/* Widens the period to whole tallies, and narrows it to the time of which there is any record. */
static int fit_period(struct store *store, const struct tally *recent, uint64_t now_usec,
                      struct period *period, struct allot_error *err)
{
    uint64_t first_usec;
    int r = store_first_tally(store, &first_usec, err);
    if (r < 0)
        return r;

    TALLIES_FOREACH(tally, recent)
    first_usec = MIN(first_usec, tally->key.start_usec);
    uint64_t since_usec = MAX(period->since_usec, MIN(first_usec, now_usec));
    period->until_usec = roundup(MIN(period->until_usec, now_usec + 1), TALLY_USEC);
    period->since_usec = MIN(since_usec - since_usec % TALLY_USEC, period->until_usec);
    return 0;
}

int method_get_report(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct store *store = connection->daemon->store;
    auto_tallies struct tally *recent = NULL;
    struct report report = {0};

    int r = read_period(parameters, (struct parameter){0}, &report.period, err);
    if (r == 0)
        r = history_gather(connection->daemon, NULL, &recent, err);
    if (r != 0)
        return r < 0 ? r : METHOD_LATER;

    uint64_t now_usec = date_usec();
    r = fit_period(store, recent, now_usec, &report.period, err);
    if (r == 0)
        r = store_visit_tallies(store, (struct period){0, report.period.since_usec}, add_to_report, &report,
                                err);
    if (r == 0)
        r = store_visit_tallies(store, report.period, add_to_report, &report, err);
    TALLIES_FOREACH(tally, recent)
    add_to_report(tally->key, &tally->totals, &report);
    HASH_SORT(report.rows, compare_rows);
    if (r == 0)
        connection_reply(connection,
                         json_pack("{s:I, s:I, s:o}", "since_usec",
                                   (json_int_t)MIN(report.period.since_usec, now_usec), "until_usec",
                                   (json_int_t)MIN(report.period.until_usec, now_usec), "rows",
                                   view_rows(&report)));
    tallies_clear(&report.rows);
    return r;
}
