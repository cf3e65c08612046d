#include "daemon/history.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "loop/events.h"
#include "plugins/plugin.h"

#include <sys/param.h>

#define JOBS_PER_STEP 256
#define GATHERED_JOBS_MAX 2048
#define FAILURE_PAUSE_USEC (10 * USEC_PER_SEC)
/* A crash turns up to this much watched time into unknown time. */
#define READINGS_UNSAVED_USEC (300 * USEC_PER_SEC)

/* Runs and their totals, on their way to the store or to a caller. Either may be NULL. */
struct harvest {
    struct daemon *daemon;
    struct buffer *runs;
    struct tally **tallies;
};

struct history {
    uint64_t watermark;
    struct buffer ended; /* of uint64_t: jobs that the watermark passed over, and are now finished */

    struct buffer owed_runs; /* these two go with the next commit */
    struct tally *owed_tallies;

    struct tally *readings;
    uint64_t readings_due_usec;
    uint64_t checked_usec[PLUGINS_MAX]; /* when each plugin last reported, or 0 */

    uint64_t paused_until_usec; /* after `failure` */
    struct allot_error failure;
    sd_event_source *timer;
};

static double seconds(uint64_t usec)
{
    return (double)usec / USEC_PER_SEC;
}

static void tally(struct tally **set, const struct job *job, const char *resource, uint64_t at_usec,
                  struct totals totals)
{
    tallies_add(set, (struct tally_key){at_usec - at_usec % TALLY_USEC, job->uid, job->queue, resource},
                at_usec, totals);
}

/* In thousandths of a device; 0 for any other resource. One that the machine no longer has is judged by
 * whether the job had devices. */
static int64_t devices_in(const struct machine *machine, const struct job *job, struct demand demand)
{
    const struct resource *resource = &machine->resources[demand.resource];
    bool is_gone = demand.resource > MEMORY_INDEX && resource->total == 0;

    if (job->devices.size == 0 || !(resource->of_devices || is_gone))
        return 0;
    return (int64_t)(demand.amount * WHOLE_DEVICE / resource->unit);
}

static void tally_run(struct tally **set, const struct machine *machine, const struct job *job,
                      const char *state, uint64_t ended_usec)
{
    uint64_t ready_usec = MAX(job->submitted_usec, job->ready_usec);
    double wait_seconds = seconds(usec_between(ready_usec, job->started_usec));
    int ending = job_state_from_name(state);
    struct totals start = {1, ending == ALLOT_FAILED || ending == ALLOT_TIMEOUT || ending == ALLOT_LOST,
                           wait_seconds, wait_seconds};

    VECTOR_FOREACH(const struct demand, demand, &job->request.demands) {
        struct short_text name = resource_public_name(&machine->resources[demand->resource]);
        int64_t held = devices_in(machine, job, *demand);

        if (held > 0) {
            start.held_change = held;
            tally(set, job, name.text, job->started_usec, start);
            tally(set, job, name.text, ended_usec, (struct totals){.held_change = -held});
        }
    }
    if (start.held_change == 0)
        tally(set, job, "", job->started_usec, start);
}

static void list_run(struct buffer *runs, const struct machine *machine, const struct job *job,
                     const char *state, uint64_t ended_usec)
{
    struct run run = {job->id,      job->uid,     job->name,         job->queue, (char *)state,
                      job->devices, WHOLE_DEVICE, job->started_usec, ended_usec};

    VECTOR_FOREACH(const struct demand, demand, &job->request.demands)
        run.share = MIN(run.share, request_share(&job->request, machine, demand->resource));
    runs_add_copy(runs, &run);
}

/* `ended_usec` is 0 if it is still running. A date that was set back meanwhile leaves it no length. */
static void reap_run(const struct harvest *harvest, const struct job *job, const char *state,
                     uint64_t ended_usec)
{
    if (!job->started_usec || job->kind == JOB_ARRAY)
        return;

    const struct machine *machine = &harvest->daemon->machine;
    uint64_t until_usec = ended_usec ?: date_usec();
    until_usec = MAX(until_usec, job->started_usec);
    if (harvest->tallies)
        tally_run(harvest->tallies, machine, job, state, until_usec);
    if (harvest->runs && job->devices.size > 0)
        list_run(harvest->runs, machine, job, state, ended_usec ? until_usec : 0);
}

static void reap(const struct harvest *harvest, const struct job *job)
{
    reap_run(harvest, job, job_state_name(job->state), job_state_is_final(job->state) ? job->ended_usec : 0);
}

static int reap_stored(const struct harvest *harvest, uint64_t id, struct allot_error *err)
{
    auto_job struct job job = {0};
    int r = store_load_job(harvest->daemon->store, &harvest->daemon->machine, id, &job, err);

    if (r == 0)
        reap(harvest, &job);
    return r == -ENOENT ? 0 : r;
}

/* Recovery has runs to note before history_start. */
static struct history *history_of(struct daemon *daemon)
{
    if (!daemon->history)
        daemon->history = must_calloc(1, sizeof *daemon->history);
    return daemon->history;
}

int history_start(struct daemon *daemon, struct allot_error *err)
{
    struct history *history = history_of(daemon);
    auto_buffer struct buffer ids = {0};
    int r = store_list_passed_over(daemon->store, &ids, err);

    history->watermark = store_watermark(daemon->store);
    VECTOR_FOREACH(const uint64_t, id, &ids)
        if (!jobs_find(daemon, *id))
            buffer_append(&history->ended, id, sizeof *id);
    return r;
}

void history_done(struct daemon *daemon)
{
    struct history *history = daemon->history;
    if (!history)
        return;

    history_on_saved(daemon);
    buffer_clear(&history->ended);
    tallies_clear(&history->readings);
    source_clear(&history->timer);
    free(take_pointer(&daemon->history));
}

void history_note_rerun(struct live_job *live, const char *state, uint64_t ended_usec)
{
    struct history *history = history_of(live->daemon);

    ended_usec = ended_usec ?: date_usec();
    reap_run(&(struct harvest){live->daemon, &history->owed_runs, &history->owed_tallies}, &live->job, state,
             ended_usec);
    live->job.ready_usec = ended_usec;
}

void history_note_growth(const struct live_job *live, const struct request *extra)
{
    const struct machine *machine = &live->daemon->machine;
    const struct job *job = &live->job;
    struct tally **owed = &live->daemon->history->owed_tallies;
    uint64_t now_usec = date_usec();

    /* The run will be counted with all that it has in the end, so the time until now is taken off. */
    VECTOR_FOREACH(const struct demand, demand, &extra->demands) {
        struct short_text name = resource_public_name(&machine->resources[demand->resource]);
        int64_t held = devices_in(machine, job, *demand);

        if (held > 0 && now_usec > job->started_usec) {
            tally(owed, job, name.text, job->started_usec, (struct totals){.held_change = -held});
            tally(owed, job, name.text, now_usec, (struct totals){.held_change = held});
        }
    }
}

static void note_reading(struct daemon *daemon, const struct device *device, uint64_t span_usec)
{
    const char *utilization = pairs_find(&device->readings, "utilization");
    struct history *history = daemon->history;
    uint64_t now_usec = date_usec();

    if (!utilization || device->health != HEALTH_OK)
        return;
    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        const struct live_job *live = jobs_find(daemon, holding->job_id);
        if (!live || live->job.state != ALLOT_RUNNING)
            continue;

        double watched_seconds = seconds(MIN(span_usec, usec_between(live->job.started_usec, now_usec))) *
                                 (double)holding->share / WHOLE_DEVICE;
        bool is_idle = strtod(utilization, NULL) == 0;
        if (!history->readings)
            history->readings_due_usec = steady_usec() + READINGS_UNSAVED_USEC;
        tally(&history->readings, &live->job,
              resource_public_name(&daemon->machine.resources[device->resource]).text, now_usec,
              (struct totals){.watched_seconds = watched_seconds, .idle_seconds = is_idle * watched_seconds});
    }
}

void history_note_readings(struct daemon *daemon, const struct plugin *plugin)
{
    uint64_t *checked_usec = &history_of(daemon)->checked_usec[plugin->entry - daemon->first_config->plugins];
    uint64_t now_usec = steady_usec(), span_usec = now_usec - *checked_usec;

    /* A reading stands for the time since the last, but says nothing of a long silence before it. */
    if (*checked_usec)
        MACHINE_FOREACH_DEVICE(device, &daemon->machine)
            if (device->holder && inventory_belongs_to(device, plugin))
                note_reading(daemon, device, MIN(span_usec, 2 * plugin->entry->interval_usec));
    *checked_usec = now_usec;
}

void history_note_finished(const struct live_job *live)
{
    struct history *history = live->daemon->history;

    if (live->job.id <= history->watermark)
        buffer_append(&history->ended, &live->job.id, sizeof live->job.id);
}

static void write_harvest(struct store *store, const struct buffer *runs, const struct tally *tallies)
{
    VECTOR_FOREACH(const struct run, run, runs)
        store_add_run(store, run);
    store_add_tallies(store, tallies);
}

void history_write(struct daemon *daemon)
{
    write_harvest(daemon->store, &daemon->history->owed_runs, daemon->history->owed_tallies);
}

void history_on_saved(struct daemon *daemon)
{
    runs_clear(&daemon->history->owed_runs);
    tallies_clear(&daemon->history->owed_tallies);
}

static uint64_t backlog(const struct daemon *daemon)
{
    const struct history *history = daemon->history;

    return daemon->last_job_id - MIN(history->watermark, daemon->last_job_id) +
           history->ended.size / sizeof(uint64_t);
}

struct advance {
    struct harvest harvest;
    size_t room; /* for how many more jobs */
    uint64_t last_id;
    struct buffer live_ids; /* of uint64_t */
};

static int reap_or_pass_over(struct job *job, const struct buffer *argv, void *userdata,
                             struct allot_error *err)
{
    struct advance *advance = userdata;

    if (jobs_find(advance->harvest.daemon, job->id))
        buffer_append(&advance->live_ids, &job->id, sizeof job->id);
    else
        reap(&advance->harvest, job);
    advance->last_id = job->id;
    return --advance->room == 0;
}

/* Takes the last of the ended jobs first, and then goes past the watermark. */
static int reap_backlog(struct advance *advance, struct allot_error *err)
{
    struct daemon *daemon = advance->harvest.daemon;
    const struct history *history = daemon->history;
    const uint64_t *ended = (const uint64_t *)(void *)history->ended.data;
    int r = 0;

    for (size_t i = history->ended.size / sizeof *ended; r == 0 && i > 0 && advance->room > 0;
         advance->room--)
        r = reap_stored(&advance->harvest, ended[--i], err);
    if (r == 0 && advance->room > 0)
        r = store_visit_jobs(daemon->store, &daemon->machine,
                             (struct job_query){SELECT_ALL, .after_id = history->watermark},
                             reap_or_pass_over, advance, err);
    return MIN(r, 0);
}

/* Nothing in memory changes unless the commit succeeds. */
static int take_step(struct daemon *daemon, struct allot_error *err)
{
    struct history *history = daemon->history;
    auto_runs struct buffer runs = {0};
    auto_tallies struct tally *tallies = NULL;
    struct advance advance = {{daemon, &runs, &tallies}, JOBS_PER_STEP};

    int r = reap_backlog(&advance, err);
    auto_buffer struct buffer live_ids = advance.live_ids;
    if (r < 0)
        return r;

    size_t kept_size = history->ended.size - MIN(history->ended.size, JOBS_PER_STEP * sizeof(uint64_t));
    for (size_t i = kept_size / sizeof(uint64_t); i < history->ended.size / sizeof(uint64_t); i++)
        store_set_passed_over(daemon->store, ((const uint64_t *)(void *)history->ended.data)[i], false);
    VECTOR_FOREACH(const uint64_t, id, &live_ids)
        store_set_passed_over(daemon->store, *id, true);
    if (advance.last_id)
        store_set_watermark(daemon->store, advance.last_id);
    write_harvest(daemon->store, &runs, tallies);
    store_add_tallies(daemon->store, history->readings);
    r = store_commit(daemon->store, err);
    if (r < 0)
        return r;

    history->ended.size = kept_size;
    if (kept_size == 0)
        buffer_clear(&history->ended);
    /* The ids of refused submissions have no rows, and are given out again after a restart. */
    history->watermark = advance.room > 0 ? daemon->last_job_id : advance.last_id ?: history->watermark;
    tallies_clear(&history->readings);
    return 0;
}

static int step_unless_paused(struct daemon *daemon, struct allot_error *err)
{
    struct history *history = daemon->history;

    if (steady_usec() >= history->paused_until_usec) {
        int r = take_step(daemon, &history->failure);

        if (r < 0 && !history->paused_until_usec)
            log_line("cannot bring the history up to date: %s", history->failure.message);
        history->paused_until_usec = r < 0 ? steady_usec() + FAILURE_PAUSE_USEC : 0;
        /* For the next step, or for a call that was waiting for this one. */
        timer_set(daemon->event, &history->timer, 0, timer_only_wakes, NULL);
    }
    if (!history->paused_until_usec)
        return 0;
    return error_say(err, EIO, "cannot bring the history up to date: %s", history->failure.message);
}

void history_work(struct daemon *daemon)
{
    const struct history *history = daemon->history;
    struct allot_error logged;

    if (backlog(daemon) >= JOBS_PER_STEP ||
        (history->readings && steady_usec() >= history->readings_due_usec))
        step_unless_paused(daemon, &logged);
}

int history_catch_up(struct daemon *daemon, struct allot_error *err)
{
    int r = backlog(daemon) > 0 ? step_unless_paused(daemon, err) : 0;

    return r < 0 ? r : backlog(daemon) > 0;
}

int history_gather(struct daemon *daemon, struct buffer *runs, struct tally **tallies,
                   struct allot_error *err)
{
    const struct history *history = daemon->history;
    struct advance advance = {{daemon, runs, tallies}, SIZE_MAX};

    if (backlog(daemon) > GATHERED_JOBS_MAX) {
        if (daemon->store_failing || steady_usec() < history->paused_until_usec)
            return error_say(err, EIO, "cannot bring the history up to date; see the daemon's log");
        return 1;
    }

    DAEMON_FOREACH_JOB(live, daemon)
        if (!live->discarded)
            reap(&advance.harvest, &live->job);
    VECTOR_FOREACH(const struct run, run, &history->owed_runs)
        if (runs)
            runs_add_copy(runs, run);
    TALLIES_FOREACH(owed, tallies ? history->owed_tallies : NULL)
    tallies_add(tallies, owed->key, owed->key.start_usec, owed->totals);
    TALLIES_FOREACH(reading, tallies ? history->readings : NULL)
    tallies_add(tallies, reading->key, reading->key.start_usec, reading->totals);

    int r = reap_backlog(&advance, err);
    buffer_clear(&advance.live_ids);
    return r;
}
