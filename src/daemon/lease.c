#include "daemon/lease.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "daemon/lifecycle.h"
#include "daemon/outsiders.h"
#include "daemon/preempt.h"
#include "daemon/views.h"
#include "loop/events.h"

#include <fcntl.h>

#define START_TIME_FIELD 22

/* "PID START BOOT": a pid alone could be any process after a while, or after a reboot. */
static char *identity_of(pid_t pid)
{
    auto_buffer struct buffer status = {0};
    auto_free char *path = must_format("/proc/%d/stat", pid), *boot = boot_id();

    if (!*boot || file_read(AT_FDCWD, path, SIZE_MAX, &status) < 0)
        return NULL;

    /* The second field is the process's name, which may contain anything. */
    const char *field = strrchr(buffer_text(&status), ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? must_format("%d %llu %s", pid, strtoull(field, NULL, 10), boot) : NULL;
}

static int find_process(struct peer *peer, struct allot_error *err)
{
    /* The pidfd comes first, so that what is then checked is the process that it refers to. */
    auto_close int pidfd = process_open(peer->pid);
    if (pidfd < 0)
        return error_set(err, errno, "cannot watch the calling process");

    auto_buffer struct buffer credentials = {0};
    int r = peer_credentials(peer, &credentials, err);
    if (r < 0)
        return r;
    peer->witness = identity_of(peer->pid);
    if (peer->witness)
        peer->pidfd = take_fd(&pidfd);
    return 0;
}

int lease_identify(struct peer *peer, struct job *job, struct allot_error *err)
{
    int r = peer->witness ? 0 : find_process(peer, err);
    if (r < 0)
        return r;
    if (!peer->witness)
        return error_say(err, ESRCH, "the calling process has gone");

    int pidfd = fcntl(peer->pidfd, F_DUPFD_CLOEXEC, 0);
    text_assign(&job->witness, peer->witness);
    return pidfd < 0 ? error_set(err, errno, "cannot watch the calling process") : pidfd;
}

void lease_end(struct live_job *live, const char *reason)
{
    auto_free char *time_limit_reason = live->timed_out ? view_time_limit_reason(&live->job) : NULL;

    preempt_requeue(live, date_usec());
    if (live->job.state == ALLOT_WAITING)
        lifecycle_cancel(live, 0, reason ?: "released before its turn");
    else if (live->timed_out)
        lifecycle_end(live, ALLOT_TIMEOUT, ALLOT_EXIT_TIME_LIMIT, time_limit_reason);
    else if (live->job.cancelling)
        lifecycle_end(live, ALLOT_CANCELLED, 128 + SIGTERM, NULL);
    else
        lifecycle_end(live, ALLOT_DONE, 0, reason);
}

static int on_process_ended(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    lease_end(userdata, "its process ended");
    return 0;
}

void lease_watch(struct live_job *live, int pidfd)
{
    watch_set(live->daemon->event, &live->process, pidfd, EPOLLIN, true, on_process_ended, live);
    outsiders_note_lease(live);
}

static int on_grace_over(sd_event_source *source, uint64_t usec, void *userdata)
{
    const struct live_job *live = userdata;

    process_signal(sd_event_source_get_io_fd(live->process), SIGKILL);
    return 0;
}

static void terminate(struct live_job *live, uint64_t grace_usec)
{
    uint64_t kill_at_usec = steady_usec() + grace_usec;

    /* A later cancel can bring the end nearer, but never put it off. */
    if (!live->kill_at_usec)
        process_signal(sd_event_source_get_io_fd(live->process), SIGTERM);
    else if (live->kill_at_usec < kill_at_usec)
        return;
    live->kill_at_usec = kill_at_usec;
    timer_set(live->daemon->event, &live->timer, grace_usec, on_grace_over, live);
}

void lease_stop(struct live_job *live)
{
    /* Its caller has not been told that it holds anything, or there is no process to wait for. */
    if (live->phase == PHASE_STARTING || job_is_claim(&live->job))
        lease_end(live, NULL);
    else
        terminate(live, usec_between(date_usec(), job_stop_by_usec(&live->job, date_usec())));
}

static int on_time_limit(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct live_job *live = userdata;

    live->timed_out = true;
    terminate(live, job_time_limit_grace_usec(&live->job));
    return 0;
}

void lease_apply_time_limit(struct live_job *live)
{
    const struct job *job = &live->job;

    if (job->cancelling || live->timed_out)
        return;
    source_clear(&live->timer);
    if (job->time_limit_usec)
        timer_set(live->daemon->event, &live->timer,
                  usec_between(date_usec(), job->started_usec + job->time_limit_usec), on_time_limit, live);
}

void lease_readopt(struct live_job *live)
{
    if (job_is_claim(&live->job))
        return;

    const char *witness = live->job.witness ?: "";
    pid_t pid = (pid_t)strtol(witness, NULL, 10);
    auto_close int pidfd = process_open(pid);
    auto_free char *identity = pidfd < 0 ? NULL : identity_of(pid);

    if (!identity || strcmp(identity, witness) != 0) {
        if (live->job.state == ALLOT_RUNNING)
            lifecycle_end(live, ALLOT_LOST, NO_EXIT_CODE, "its process ended while the daemon was down");
        else
            lifecycle_cancel(live, 0, REASON_CLIENT_GONE);
        return;
    }

    lease_watch(live, take_fd(&pidfd));
    if (live->job.cancelling)
        lease_stop(live);
    else if (live->job.state == ALLOT_RUNNING)
        lease_apply_time_limit(live);
}
