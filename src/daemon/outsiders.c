#include "daemon/outsiders.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/pidfd.h"
#include "base/text.h"
#include "daemon/health.h"
#include "daemon/jobs.h"
#include "daemon/overuse.h"
#include "loop/events.h"

#include <inttypes.h>
#include <poll.h>

/* Of one device. Each costs a descriptor, and when one ends the next look lists another. */
#define OUTSIDERS_MAX 16
#define NAMED_MAX 3
/* Longer than any discovery takes. */
#define LEASE_MEMORY_USEC (600 * USEC_PER_SEC)

/* A process that has a lease, or had one lately. */
struct lessee {
    uint32_t pid;
    unsigned n_leases;
    uint64_t ended_usec; /* steady: its last one's end */
    bool was_seen;       /* it, or a descendant, has been found at a device */
    UT_hash_handle hh;
};

static uint32_t lessee_pid(const struct job *job)
{
    return job->kind == JOB_LEASE ? (uint32_t)strtoul(job->witness ?: "", NULL, 10) : 0;
}

static struct lessee *find_lessee(const struct daemon *daemon, uint32_t pid)
{
    struct lessee *lessee;

    HASH_FIND(hh, daemon->lessees, &pid, sizeof pid, lessee);
    return lessee;
}

void outsiders_note_lease(const struct live_job *live)
{
    struct daemon *daemon = live->daemon;
    struct lessee *lessee = find_lessee(daemon, lessee_pid(&live->job));

    if (!lessee) {
        lessee = must_calloc(1, sizeof *lessee);
        lessee->pid = lessee_pid(&live->job);
        HASH_ADD(hh, daemon->lessees, pid, sizeof lessee->pid, lessee);
    }
    lessee->n_leases++;

    /* It may be what occupies the device that it waits for. */
    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (device->outsiders.size > 0)
            lookout_look_at_leisure(daemon);
}

void outsiders_note_lease_end(const struct live_job *live)
{
    struct lessee *lessee = find_lessee(live->daemon, lessee_pid(&live->job));
    if (!lessee || --lessee->n_leases > 0)
        return;

    lessee->ended_usec = steady_usec();
    if (lessee->was_seen)
        lookout_look_soon(live->daemon);
    lessee->was_seen = false;
}

static void forget_lessees(struct daemon *daemon, bool all)
{
    for (struct lessee *lessee = daemon->lessees, *next; lessee; lessee = next) {
        next = lessee->hh.next;
        if (all || (lessee->n_leases == 0 && steady_usec() - lessee->ended_usec > LEASE_MEMORY_USEC)) {
            HASH_DEL(daemon->lessees, lessee); // NOLINT(clang-analyzer-unix.Malloc): it misreads uthash
            free(lessee);
        }
    }
}

void outsiders_forget_old_leases(struct daemon *daemon)
{
    forget_lessees(daemon, false);
}

void outsiders_forget_leases(struct daemon *daemon)
{
    forget_lessees(daemon, true);
}

static bool says(const json_t *process, const char *key)
{
    return json_is_true(json_object_get(process, key));
}

static uint32_t ancestor(const json_t *process, size_t generation)
{
    return (uint32_t)json_integer_value(json_array_get(json_object_get(process, "line"), generation));
}

/* The holder of the device that the process belongs to, or 0. */
static uint64_t owner_of(const struct daemon *daemon, const struct device *device, const json_t *process)
{
    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        const struct job *job = &jobs_find(daemon, holding->job_id)->job;

        if (job->id == json_number_at(process, "job") ||
            (job->witness && strcmp(job->witness, json_text_at(process, "shim")) == 0))
            return job->id;
        for (size_t i = 0; ancestor(process, i); i++)
            if (ancestor(process, i) == lessee_pid(job))
                return job->id;
    }
    return 0;
}

/* What was seen before its lease ended says nothing of the time since, so that is asked again. */
static bool has_lease(struct device_watch *watch, const json_t *process, uint64_t seen_usec)
{
    for (size_t i = 0; ancestor(process, i); i++) {
        struct lessee *lessee = find_lessee(watch->daemon, ancestor(process, i));
        if (!lessee || (lessee->n_leases == 0 && lessee->ended_usec < seen_usec))
            continue;

        lessee->was_seen = lessee->n_leases > 0;
        if (lessee->n_leases == 0 && says(process, "named"))
            lookout_follow_up(watch);
        if (lessee->n_leases == 0)
            lookout_look_at_leisure(watch->daemon);
        return true;
    }
    return false;
}

static bool uses_by_opening(const struct device_watch *watch, const json_t *process)
{
    return !watch->knows_users && json_number_at(process, "open") > 0;
}

/* A doubtful pid may be the holder's, by another name. With no holder, someone else is computing whatever the
 * name. */
static bool uses_by_report(const struct device_watch *watch, const struct device *device,
                           const json_t *process)
{
    return says(process, "named") &&
           (!says(process, "doubtful") || (!device->holder && watch->released_usec < watch->evidence_usec));
}

static struct device_process read_process(const struct device *device, const json_t *view)
{
    struct device_process process = {(uint32_t)json_number_at(view, "pid"),
                                     (uint32_t)json_number_at(view, "uid")};
    auto_free char *name = json_dup_bytes(json_object_get(view, "name"));

    snprintf(process.name, sizeof process.name, "%s", name ?: "");
    VECTOR_FOREACH(const struct device_process, listed, &device->processes)
        if (listed->pid == process.pid)
            process.memory_mib = listed->memory_mib;
    return process;
}

/* The device is freed by a look, since a child may have inherited what it had open. */
static int on_outsider_ended(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    const struct device_watch *watch = userdata;

    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    lookout_look_soon(watch->daemon);
    return 0;
}

/* Returns false if it has ended. */
static bool watch_outsider(struct device_watch *watch, uint32_t pid)
{
    auto_close int pidfd = process_open((pid_t)pid);
    sd_event_source *source = NULL;

    if (pidfd < 0)
        return errno != ESRCH;
    if (poll(&(struct pollfd){pidfd, POLLIN}, 1, 0) > 0)
        return false;
    watch_set(watch->daemon->event, &source, take_fd(&pidfd), EPOLLIN, true, on_outsider_ended, watch);
    buffer_append(&watch->exits, &source, sizeof(sd_event_source *));
    return true;
}

void outsiders_stop_watching(struct device_watch *watch)
{
    VECTOR_FOREACH(sd_event_source *, source, &watch->exits)
        source_clear(source);
    buffer_clear(&watch->exits);
}

static void describe(const struct buffer *outsiders, struct buffer *text)
{
    size_t count = 0;

    VECTOR_FOREACH(const struct device_process, process, outsiders) {
        if (count++ == NAMED_MAX) {
            buffer_printf(text, " and others");
            return;
        }
        buffer_printf(text, "%s", count > 1 ? ", " : "in use outside allot by ");
        text_append_printable(text, process->name);
        buffer_printf(text, " (pid %" PRIu32 ", uid %" PRIu32 ")", process->pid, process->uid);
    }
}

/* Once for each device, however many come and go. */
static void warn_holders(const struct daemon *daemon, const struct device *device, const char *description)
{
    auto_free char *start = must_format("device %s is also ", device->name);
    auto_free char *news = must_format("%s%s", start, description);

    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        struct live_job *live = jobs_find(daemon, holding->job_id);

        if (!strstr(live->job.warning ?: "", start))
            health_warn(live, news);
    }
}

static void set_outsiders(struct device_watch *watch, struct device *device, const struct buffer *found)
{
    struct daemon *daemon = watch->daemon;
    auto_buffer struct buffer living = {0}, description = {0};
    bool had_any = device->outsiders.size > 0;

    outsiders_stop_watching(watch);
    VECTOR_FOREACH(const struct device_process, process, found)
        if (living.size < OUTSIDERS_MAX * sizeof *process && watch_outsider(watch, process->pid))
            buffer_append(&living, process, sizeof *process);
    buffer_assign(&device->outsiders, living.data, living.size);
    describe(&living, &description);

    if (had_any != (living.size > 0)) {
        log_line("device %s is %s", device->name, description.data ?: "no longer in use outside allot");
        watch->pause_usec = 0;
    }
    daemon->should_schedule |=
        text_assign(&device->occupation, daemon->config->outsiders.only_shown ? NULL : description.data);
    if (living.size > 0)
        warn_holders(daemon, device, description.data);
}

void outsiders_drop_ended(struct device_watch *watch, struct device *device)
{
    set_outsiders(watch, device, &device->outsiders);
}

void outsiders_judge(struct device_watch *watch, struct device *device, const json_t *processes,
                     uint64_t looked_usec)
{
    struct daemon *daemon = watch->daemon;
    auto_buffer struct buffer outsiders = {0}, openers = {0}, uses = {0};
    /* Its container is not allot's to recognise. */
    bool is_claimed = device->holder && job_is_claim(&jobs_find(daemon, device->holder)->job);

    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *view = json_array_get(processes, i);
        struct device_process process = read_process(device, view);
        bool by_opening = uses_by_opening(watch, view), by_report = uses_by_report(watch, device, view);

        buffer_append(&uses, &(struct memory_use){owner_of(daemon, device, view), process.memory_mib},
                      sizeof(struct memory_use));
        if (is_claimed || says(view, "is_allots") ||
            outsiders_ignore(&daemon->config->outsiders, process.name) ||
            has_lease(watch, view, by_report && !by_opening ? watch->evidence_usec : looked_usec))
            continue;
        if (by_opening || by_report)
            buffer_append(&outsiders, &process, sizeof process);
        buffer_append(&openers, (uint64_t[]){process.pid, json_number_at(view, "open")},
                      2 * sizeof(uint64_t));
    }

    /* Only this leads to the plugin, whose own questions open the nodes too. */
    if (buffer_assign(&watch->openers, openers.data, openers.size) && watch->knows_users)
        lookout_follow_up(watch);
    set_outsiders(watch, device, &outsiders);
    overuse_check(daemon, device, &uses);
}
