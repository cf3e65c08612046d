#include "daemon/loads.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/linger.h"
#include "base/thread.h"
#include "daemon/server.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/param.h>
#include <utlist.h>

/* How much of the daemon's time a rested user may take at once, and how long heavy use is remembered. */
#define BURST_USEC (2 * USEC_PER_MSEC)
#define DEBT_MAX_USEC USEC_PER_SEC

#define JOBS_PER_USER_MAX 200000
/* About what a plain job takes in memory. One with long lists counts as several. */
#define JOB_UNIT_BYTES 1024

struct user_load *loads_of(struct server *server, uid_t uid)
{
    struct user_load *load;

    HASH_FIND(hh, server->loads, &uid, sizeof uid, load);
    if (!load) {
        load = must_calloc(1, sizeof *load);
        load->uid = uid;
        HASH_ADD(hh, server->loads, uid, sizeof uid, load);
    }
    return load;
}

void loads_done(struct server *server)
{
    struct user_load *load = server->loads;

    HASH_CLEAR(hh, server->loads);
    for (struct user_load *next; load; load = next) {
        next = load->hh.next;
        if (load->has_closer)
            pthread_detach(load->closer);
        free(load);
    }
}

bool loads_must_wait(const struct user_load *load)
{
    return load->line || load->rested_usec > steady_usec() + BURST_USEC;
}

void loads_charge_time(struct user_load *load, uint64_t began_usec)
{
    uint64_t now_usec = steady_usec();

    load->rested_usec =
        MIN(MAX(load->rested_usec, began_usec) + 2 * (now_usec - began_usec), now_usec + DEBT_MAX_USEC);
}

void loads_join_line(struct connection *connection)
{
    struct user_load *load = connection->load;

    if (connection->prev_in_line)
        return;
    if (!load->line)
        DL_APPEND2(connection->daemon->server.busy_users, load, prev_busy, next_busy);
    DL_APPEND2(load->line, connection, prev_in_line, next_in_line);
}

void loads_leave_line(struct connection *connection)
{
    struct user_load *load = connection->load;

    if (!connection->prev_in_line)
        return;
    DL_DELETE2(load->line, connection, prev_in_line, next_in_line);
    connection->prev_in_line = NULL;
    if (!load->line)
        DL_DELETE2(connection->daemon->server.busy_users, load, prev_busy, next_busy);
}

struct user_load *loads_next_in_line(const struct server *server)
{
    struct user_load *next = server->busy_users;

    for (struct user_load *load = next; load; load = load->next_busy)
        if (load->rested_usec < next->rested_usec)
            next = load;
    return next;
}

static size_t units_of(const struct job *job)
{
    /* A dependency is noted on the other job too. */
    size_t bytes = 2 * job->dependencies.size + job->request.pins.size + job->request.conditions.size;

    return 1 + bytes / JOB_UNIT_BYTES;
}

int loads_admit_job(struct server *server, const struct job *job, struct allot_error *err)
{
    if (loads_of(server, job->uid)->job_units + units_of(job) <= JOBS_PER_USER_MAX)
        return 0;
    return error_say(
        err, EBUSY,
        "you have reached the limit of %d unfinished jobs; an array counts as one, and a job with "
        "long lists of dependencies, devices or conditions as several",
        JOBS_PER_USER_MAX);
}

void loads_add_job(struct live_job *live)
{
    live->units = units_of(&live->job);
    loads_of(&live->daemon->server, live->job.uid)->job_units += live->units;
}

void loads_remove_job(struct live_job *live)
{
    loads_of(&live->daemon->server, live->job.uid)->job_units -= live->units;
}

#define CLOSING_PATIENCE_USEC 50000

/* The number stays taken, so that the main thread can tell when the file has left it. */
static void *replace_file(void *fd)
{
    dup2(STDIN_FILENO, (int)(intptr_t)fd);
    return NULL;
}

void loads_close_file(struct user_load *load, int fd)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the thread may outlive anything that it could point to
    load->has_closer = pthread_create(&load->closer, NULL, replace_file, (void *)(intptr_t)fd) == 0;

    /* An ordinary file is closed at once, and must not cost the user their next call's lifeline. */
    load->has_closer = load->has_closer && !thread_ends_within(load->closer, CLOSING_PATIENCE_USEC);

    /* Or a helper that we start would inherit it, and block as it closed its copy. */
    while (fcntl(fd, F_GETFD) == FD_CLOEXEC && loads_is_closing_file(load))
        sched_yield();
    linger_close_fd(&fd);
}

bool loads_is_closing_file(struct user_load *load)
{
    load->has_closer = load->has_closer && pthread_tryjoin_np(load->closer, NULL) != 0;
    return load->has_closer;
}
