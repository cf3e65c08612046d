#include "daemon/retention.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "daemon/history.h"
#include "daemon/jobs.h"
#include "loop/events.h"
#include "store/history_removal.h"

#include <inttypes.h>
#include <sys/param.h>

#define HOUR_USEC (3600 * USEC_PER_SEC)
#define DEFAULT_KEEP_USEC (HOUR_USEC * 24 * 90)
#define PASS_INTERVAL_USEC (6 * HOUR_USEC)
#define ROWS_PER_STEP 256
/* Removing a large log is slow. */
#define STEP_USEC (5 * USEC_PER_MSEC)
#define CALENDAR_KEY "calendar"

enum stage {
    STAGE_RESTING,
    STAGE_JOBS,
    STAGE_RUNS,
    STAGE_CONTEXTS,
};

struct retention {
    uint64_t configured_usec; /* what the config said when the last pass began */
    uint64_t due_usec;        /* when the next one does */
    enum stage stage;
    uint64_t cutoff_usec; /* what ended before this goes */
    uint64_t job_cursor;
    uint64_t n_removed;
    struct context_sweep sweep;
    sd_event_source *timer;
};

/*
 * A date that setting the clock cannot move forward: it advances by the time that the machine is seen to be
 * up. The clock's own date is believed once it has stood for as long as history is kept, since whatever ended
 * before it was read is by then that old, right or wrong.
 */
struct calendar {
    uint64_t first_usec; /* when it was begun */
    uint64_t trusted_usec;
    uint64_t claimed_usec, claim_age_usec;
    uint64_t uptime_usec; /* when it was last advanced, and in which boot */
    char boot[64];
};

static bool load_calendar(struct store *store, struct calendar *calendar)
{
    uint64_t *const fields[] = {&calendar->first_usec, &calendar->trusted_usec, &calendar->claimed_usec,
                                &calendar->claim_age_usec, &calendar->uptime_usec};
    auto_free char *text = store_setting(store, CALENDAR_KEY);
    char *rest = text;

    for (size_t i = 0; rest && i < ELEMENTS(fields); i++)
        *fields[i] = strtoull(strsep(&rest, " "), NULL, 10);
    snprintf(calendar->boot, sizeof calendar->boot, "%s", rest ?: "");
    return rest;
}

static void save_calendar(struct store *store, const struct calendar *calendar, const char *boot)
{
    auto_free char *text = must_format("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s",
                                       calendar->first_usec, calendar->trusted_usec, calendar->claimed_usec,
                                       calendar->claim_age_usec, calendar->uptime_usec, boot);

    store_set_setting(store, CALENDAR_KEY, text);
}

/* The clock may be wrong already, so it is believed only as far as the last job bears it out. */
static struct calendar begin_calendar(struct daemon *daemon, uint64_t now_usec, uint64_t uptime_usec)
{
    auto_job struct job last = {0};
    struct allot_error unused;

    if (store_load_job(daemon->store, &daemon->machine, daemon->last_job_id, &last, &unused) == 0 &&
        !daemon->config->history_keep_usec)
        log_line("ended jobs and their logs are now kept for 90 days, and none is removed before %s; to keep "
                 "them all, set 'history: {keep: forever}'",
                 format_date(now_usec + DEFAULT_KEEP_USEC).text);

    uint64_t known_usec = MAX(last.submitted_usec, last.ended_usec) ?: now_usec;
    return (struct calendar){now_usec, MIN(now_usec, known_usec), now_usec, 0, uptime_usec};
}

static uint64_t find_cutoff(struct daemon *daemon, uint64_t keep_usec)
{
    uint64_t now_usec = date_usec(), uptime_usec = clock_usec(CLOCK_BOOTTIME), elapsed_usec = 0;
    auto_free char *boot = boot_id();
    struct calendar calendar = {0};

    bool is_new = !load_calendar(daemon->store, &calendar);
    if (is_new)
        calendar = begin_calendar(daemon, now_usec, uptime_usec);
    else
        elapsed_usec = usec_between(strcmp(boot, calendar.boot) == 0 ? calendar.uptime_usec : 0, uptime_usec);

    calendar.uptime_usec = uptime_usec;
    calendar.trusted_usec += elapsed_usec;
    calendar.claimed_usec += elapsed_usec;
    calendar.claim_age_usec += elapsed_usec;
    if (calendar.claim_age_usec >= keep_usec) {
        calendar.trusted_usec = MIN(calendar.claimed_usec, now_usec);
        calendar.claimed_usec = now_usec;
        calendar.claim_age_usec = 0;
    }
    if (is_new || elapsed_usec >= HOUR_USEC || calendar.claim_age_usec == 0)
        save_calendar(daemon->store, &calendar, boot);

    /* An upgrade removes nothing unasked until there has been as long to ask as history is kept. */
    uint64_t cutoff_usec = usec_between(keep_usec, MIN(calendar.trusted_usec, now_usec));
    return daemon->config->history_keep_usec || cutoff_usec >= calendar.first_usec ? cutoff_usec : 0;
}

static void begin_pass(struct daemon *daemon, struct retention *retention)
{
    uint64_t keep_usec = daemon->config->history_keep_usec ?: DEFAULT_KEEP_USEC;

    retention->configured_usec = daemon->config->history_keep_usec;
    retention->due_usec =
        keep_usec == USEC_NEVER ? USEC_NEVER : steady_usec() + MIN(keep_usec, PASS_INTERVAL_USEC);
    retention->cutoff_usec = keep_usec == USEC_NEVER ? 0 : find_cutoff(daemon, keep_usec);
    retention->stage = retention->cutoff_usec ? STAGE_JOBS : STAGE_RESTING;
    retention->job_cursor = 0;
    context_sweep_done(&retention->sweep);
}

/* An array comes before its tasks and ends after them, so they follow it out. */
static bool may_remove(const struct daemon *daemon, const struct job_age *age, uint64_t cutoff_usec,
                       const struct buffer *removed_ids)
{
    bool has_array = age->array_id;

    if (has_array)
        VECTOR_FOREACH(const uint64_t, id, removed_ids)
            has_array &= *id != age->array_id;
    return !has_array && MAX(age->submitted_usec, age->ended_usec) < cutoff_usec &&
           !jobs_find(daemon, age->id);
}

/* Returns 1 if there may be more. A log goes before its row, so that a crash leaves none that is not owned.
 */
static int remove_jobs(struct daemon *daemon, struct retention *retention, struct allot_error *err)
{
    auto_buffer struct buffer ages = {0}, ids = {0};

    /* Nothing may go before it is in the totals. */
    int r = history_catch_up(daemon, err);
    if (r == 0)
        r = store_list_ages(daemon->store, retention->job_cursor, ROWS_PER_STEP, &ages, err);
    if (r != 0)
        return r;

    uint64_t deadline_usec = steady_usec() + STEP_USEC, now_usec = date_usec();
    bool has_more = ages.size > 0;
    VECTOR_FOREACH(const struct job_age, age, &ages) {
        /* Those that follow a recent job are newer still, whatever the clock said when they were made. */
        has_more = age->submitted_usec < retention->cutoff_usec || age->submitted_usec > now_usec;
        if (!has_more)
            break;

        retention->job_cursor = age->id;
        if (may_remove(daemon, age, retention->cutoff_usec, &ids)) {
            if (!age->has_own_output)
                logs_remove(&daemon->logs, age->id);
            buffer_append(&ids, &age->id, sizeof age->id);
        }
        if (steady_usec() >= deadline_usec)
            break;
    }
    store_remove_jobs(daemon->store, &ids);
    retention->n_removed += ids.size / sizeof(uint64_t);
    return has_more;
}

static int take_step(struct daemon *daemon, struct retention *retention, struct allot_error *err)
{
    switch (retention->stage) {
    case STAGE_JOBS:
        return remove_jobs(daemon, retention, err);
    case STAGE_RUNS:
        return store_remove_runs(daemon->store, retention->cutoff_usec, ROWS_PER_STEP) == ROWS_PER_STEP;
    default:
        return store_sweep_contexts(daemon->store, &retention->sweep, err);
    }
}

static void end_pass(struct retention *retention)
{
    if (retention->n_removed)
        log_line("removed %" PRIu64 " job%s that ended before %s", retention->n_removed,
                 retention->n_removed == 1 ? "" : "s", format_date(retention->cutoff_usec).text);
    retention->n_removed = 0;
    retention->stage = STAGE_RESTING;
    context_sweep_done(&retention->sweep);
}

void retention_work(struct daemon *daemon)
{
    if (!daemon->retention)
        daemon->retention = must_calloc(1, sizeof *daemon->retention);

    struct retention *retention = daemon->retention;
    bool is_resting = retention->stage == STAGE_RESTING;
    struct allot_error err;
    int r = 1;

    /* A reload takes effect at once, above all one that means to stop a pass. */
    if (retention->configured_usec != daemon->config->history_keep_usec ||
        (is_resting && steady_usec() >= retention->due_usec))
        begin_pass(daemon, retention);
    else if (is_resting)
        return;
    else
        r = take_step(daemon, retention, &err);

    if (store_commit(daemon->store, &err) < 0 || r < 0) {
        log_line("cannot remove old jobs: %s", err.message);
        retention->n_removed = 0;
        end_pass(retention);
    } else if (r == 0 && retention->stage == STAGE_CONTEXTS) {
        end_pass(retention);
    } else if (r == 0) {
        retention->stage++;
    }

    source_clear(&retention->timer);
    if (retention->stage != STAGE_RESTING || retention->due_usec != USEC_NEVER)
        timer_set(daemon->event, &retention->timer,
                  retention->stage == STAGE_RESTING ? usec_between(steady_usec(), retention->due_usec) : 0,
                  timer_only_wakes, NULL);
}

void retention_done(struct daemon *daemon)
{
    if (daemon->retention) {
        context_sweep_done(&daemon->retention->sweep);
        source_clear(&daemon->retention->timer);
    }
    free(take_pointer(&daemon->retention));
}
