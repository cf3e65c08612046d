#include "daemon/dates.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "daemon/jobs.h"
#include "daemon/queues.h"

#include <inttypes.h>
#include <sys/param.h>

#define BOOT_DATE_KEY "boot-date"
#define LEAST_JUMP_USEC ((int64_t)USEC_PER_SEC)
#define READING_MAX_USEC (10 * USEC_PER_MSEC)

/* Slewing moves both clocks alike, and so does a suspend, so this changes only when the date is set. */
static int64_t read_boot_date_usec()
{
    for (;;) {
        uint64_t uptime_usec = clock_usec(CLOCK_BOOTTIME), now_usec = date_usec();

        if (clock_usec(CLOCK_BOOTTIME) - uptime_usec < READING_MAX_USEC)
            return (int64_t)(now_usec - uptime_usec);
    }
}

/* 0 stands for no date. */
static void move(uint64_t *usec, int64_t jump_usec, uint64_t latest_usec)
{
    if (*usec && *usec != USEC_NEVER)
        *usec = MIN((uint64_t)MAX((int64_t)*usec + jump_usec, 1), latest_usec);
}

static void move_dates(struct live_job *live, int64_t jump_usec, uint64_t now_usec)
{
    struct job *job = &live->job;

    move(&job->submitted_usec, jump_usec, now_usec);
    move(&job->ready_usec, jump_usec, now_usec);
    move(&job->started_usec, jump_usec, now_usec);
    move(&job->ended_usec, jump_usec, now_usec);
    move(&job->must_end_usec, jump_usec, USEC_NEVER);
    move(&live->idle.started_usec, jump_usec, now_usec);
    move(&live->ticket.turn_usec, jump_usec, now_usec);
    move(&live->ticket.ends_usec, jump_usec, USEC_NEVER);
    jobs_touch(live);
}

void dates_follow_clock(struct daemon *daemon)
{
    int64_t jump_usec = read_boot_date_usec() - daemon->boot_date_usec;
    if (imaxabs(jump_usec) < LEAST_JUMP_USEC)
        return;

    log_line("the clock was set %s by %s; the dates of waiting and running jobs have moved with it",
             jump_usec > 0 ? "forward" : "back", format_duration((uint64_t)imaxabs(jump_usec)).text);
    daemon->boot_date_usec += jump_usec;
    daemon->boot_date_unsaved = true;

    uint64_t now_usec = date_usec();
    DAEMON_FOREACH_JOB(live, daemon)
        move_dates(live, jump_usec, now_usec);
    queues_rebuild(daemon);
}

void dates_start(struct daemon *daemon)
{
    auto_free char *stored = store_setting(daemon->store, BOOT_DATE_KEY), *boot = boot_id();
    char *stored_boot = nullptr;
    int64_t stored_usec = stored ? strtoll(stored, &stored_boot, 10) : 0;

    daemon->boot_date_unsaved = !stored || !*boot || !*stored_boot || strcmp(stored_boot + 1, boot) != 0;
    daemon->boot_date_usec = daemon->boot_date_unsaved ? read_boot_date_usec() : stored_usec;
    dates_follow_clock(daemon);
}

void dates_write(const struct daemon *daemon)
{
    if (!daemon->boot_date_unsaved)
        return;

    auto_free char *boot = boot_id(), *text = must_format("%" PRId64 " %s", daemon->boot_date_usec, boot);
    store_set_setting(daemon->store, BOOT_DATE_KEY, text);
}
