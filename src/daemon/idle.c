#include "daemon/idle.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/health.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "loop/events.h"
#include "plugins/plugin.h"
#include "sched/vacancy.h"

#include <inttypes.h>
#include <sys/param.h>

/* A reading tells of a moment, so many are needed to say that a job does nothing. */
#define READINGS_PER_SPELL 20
#define PERIOD_MIN_USEC (100 * USEC_PER_MSEC)
#define PERIOD_MAX_USEC (10 * USEC_PER_SEC)

#define WARNING_START "its devices have been idle for "

static uint64_t period_usec(const struct idle_settings *settings)
{
    return MIN(MAX(settings->after_usec / READINGS_PER_SPELL, PERIOD_MIN_USEC), PERIOD_MAX_USEC);
}

/* It counts a suspended machine's time, which is a gap like any other. */
static uint64_t uptime_usec(void)
{
    return clock_usec(CLOCK_BOOTTIME);
}

static bool is_unused(const struct device *device)
{
    const char *utilization = pairs_find(&device->readings, "utilization");

    return device->health == HEALTH_OK && utilization && strtod(utilization, NULL) == 0;
}

/* The time up to which all of its devices are known to be unused, or 0. A shared GPU has one reading, so
 * while any of its jobs works, none is known to be idle. */
static uint64_t idle_until_usec(const struct live_job *live)
{
    const struct daemon *daemon = live->daemon;
    uint64_t until_usec = USEC_NEVER;

    if (live->phase != PHASE_RUNNING || live->job.pool || live->job.cancelling)
        return 0;
    STRINGS_FOREACH(id, &live->job.held) {
        const struct device *device = machine_device(&daemon->machine, id);
        const struct plugin *plugin = inventory_plugin_of(daemon, device);

        until_usec = MIN(until_usec, plugin && is_unused(device) ? plugin->read_usec : 0);
    }
    return until_usec;
}

static void withdraw_warning(struct live_job *live, const char *cause)
{
    auto_free char *news = must_format("it is no longer to be cancelled: %s", cause);

    if (!live->job.cancelling)
        health_withdraw(live, WARNING_START, news);
    live->idle.warned_usec = 0;
}

static void follow(struct live_job *live, bool has_gap)
{
    struct idle_spell *spell = &live->idle;
    /* A job that has run again, or got more devices, has a clean slate. */
    bool is_same = spell->started_usec == live->job.started_usec && spell->held_size == live->job.held.size;
    bool is_idle = idle_until_usec(live) > 0;

    if (has_gap || !is_same || !is_idle) {
        withdraw_warning(live, "its devices are not known to be idle");
        *spell = (struct idle_spell){live->job.started_usec, live->job.held.size};
    }
    if (is_idle && !spell->since_usec)
        spell->since_usec = uptime_usec();
}

void idle_take_readings(struct daemon *daemon, struct plugin *plugin)
{
    const struct idle_settings *settings = &daemon->config->idle;
    uint64_t now_usec = uptime_usec();
    bool has_gap = now_usec - plugin->read_usec > 3 * period_usec(settings) + USEC_PER_SEC;

    plugin->read_usec = now_usec;
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (inventory_belongs_to(device, plugin))
            VECTOR_FOREACH(const struct holding, holding, &device->holdings)
                follow(jobs_find(daemon, holding->job_id), has_gap || !settings->after_usec);
}

/* Each once, at its first device. */
static void list_holders(const struct daemon *daemon, struct buffer *holders)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
            struct live_job *live = jobs_find(daemon, holding->job_id);

            if (strcmp(live->job.held.data, device->id) == 0)
                buffer_append(holders, &live, sizeof(struct live_job *));
        }
}

/* Those that have not been warned are spared first, and of them the ones that worked last. */
static int compare_holders(const void *a, const void *b)
{
    const struct idle_spell *one = &(*(struct live_job *const *)a)->idle,
                            *other = &(*(struct live_job *const *)b)->idle;
    uint64_t first = one->warned_usec ?: USEC_NEVER, second = other->warned_usec ?: USEC_NEVER;

    if (first == second) {
        first = one->since_usec;
        second = other->since_usec;
    }
    return (first < second) - (first > second);
}

static bool has_lasted(const struct live_job *live, uint64_t since_usec, uint64_t duration_usec)
{
    return since_usec && idle_until_usec(live) > since_usec + duration_usec;
}

static struct short_text idle_time(const struct live_job *live)
{
    uint64_t usec = idle_until_usec(live) - live->idle.since_usec;
    uint64_t unit_usec = usec < USEC_PER_SEC         ? USEC_PER_MSEC
                         : usec < 600 * USEC_PER_SEC ? USEC_PER_SEC
                                                     : 60 * USEC_PER_SEC;

    return format_duration(usec - usec % unit_usec);
}

static void warn(struct live_job *live)
{
    auto_free char *news = must_format(
        WARNING_START "%s and another job waits, so it will be cancelled unless it uses them within %s",
        idle_time(live).text, format_duration(live->daemon->config->idle.grace_usec).text);

    live->idle.warned_usec = uptime_usec();
    health_insist(live, news);
}

static void cancel(struct live_job *live)
{
    auto_free char *reason = must_format("its devices were idle for %s, and another job was waiting for them",
                                         idle_time(live).text);

    log_line("job %" PRIu64 " is cancelled: %s", live->job.id, reason);
    health_withdraw(live, WARNING_START, NULL);
    lifecycle_cancel(live, DEFAULT_GRACE_USEC, reason);
}

static void add_ticket(struct buffer *tickets, const struct live_job *live)
{
    buffer_append(tickets, &(const struct ticket *){&live->ticket}, sizeof(const struct ticket *));
}

static void reclaim(struct daemon *daemon, const struct buffer *holders)
{
    const struct idle_settings *settings = &daemon->config->idle;
    auto_buffer struct buffer wanted = {0}, due = {0};

    VECTOR_FOREACH(struct live_job *, live, holders)
        if (has_lasted(*live, (*live)->idle.since_usec, settings->after_usec))
            add_ticket(&wanted, *live);
    vacancy_narrow(daemon->scheduler, date_usec(), &wanted);

    VECTOR_FOREACH(struct live_job *, live, holders)
        if (!tickets_contain(&wanted, &(*live)->ticket))
            withdraw_warning(*live, "no waiting job needs its devices");
        else if (!(*live)->idle.warned_usec)
            warn(*live);
        else if (has_lasted(*live, (*live)->idle.warned_usec, settings->grace_usec))
            add_ticket(&due, *live);

    /* One that is no use without another's devices stays until that one's grace is over too. */
    vacancy_narrow(daemon->scheduler, date_usec(), &due);
    VECTOR_FOREACH(const struct ticket *, ticket, &due)
        cancel(jobs_find(daemon, (*ticket)->job->id));
}

static void ask_for_readings(const struct daemon *daemon)
{
    MACHINE_FOREACH_DEVICE(device, &daemon->machine) {
        bool is_watched = device->holder && pairs_find(&device->readings, "utilization");
        struct plugin *plugin = is_watched ? inventory_plugin_of(daemon, device) : NULL;

        if (plugin && plugin->state == PLUGIN_READY && !plugin->is_probing)
            plugin_probe(plugin);
    }
}

static int on_period_over(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct daemon *daemon = userdata;
    auto_buffer struct buffer holders = {0};

    list_holders(daemon, &holders);
    if (holders.size > 0)
        qsort(holders.data, holders.size / sizeof(struct live_job *), sizeof(struct live_job *),
              compare_holders);
    reclaim(daemon, &holders);
    ask_for_readings(daemon);
    idle_apply_config(daemon);
    return 0;
}

void idle_apply_config(struct daemon *daemon)
{
    if (daemon->config->idle.after_usec)
        timer_set(daemon->event, &daemon->idle_timer, period_usec(&daemon->config->idle), on_period_over,
                  daemon);
    else
        source_clear(&daemon->idle_timer);
}
