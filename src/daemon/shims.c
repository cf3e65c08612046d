#include "daemon/shims.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "loop/events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/random.h>
#include <utlist.h>

#define SHIMS_SUBDIRECTORY "shims"
#define IDLE_MAX 8

struct shim {
    struct daemon *daemon;
    char *name;
    int fd; /* -1 once it has gone */
    sd_event_source *source;
    struct shim **list; /* the pool's list that it is on, if it has no job */
    struct live_job *live;
    shim_report_handler *handle;
    uint64_t job_id;
    bool reusable;
    struct shim *prev, *next;
};

static char *shim_path(const char *state_directory, const char *name, const char *suffix)
{
    return must_format("%s/" SHIMS_SUBDIRECTORY "/%s%s", state_directory, name, suffix);
}

static void move_to(struct shim *shim, struct shim **list)
{
    if (shim->list)
        DL_DELETE(*shim->list, shim);
    shim->list = list;
    /* The most recently used is warmest in the caches. */
    if (list)
        DL_PREPEND(*list, shim);
}

static void hang_up(struct shim *shim)
{
    source_clear(&shim->source);
    close_fd(&shim->fd);
}

static void shim_free(struct shim *shim)
{
    move_to(shim, NULL);
    hang_up(shim);
    free(shim->name);
    free(shim);
}

/* The socket goes first: a shim that then finds it gone takes back the record that it has just written. */
static void remove_files(const char *state_directory, const char *name)
{
    auto_free char *socket = shim_path(state_directory, name, SHIM_SOCKET_SUFFIX);
    auto_free char *record = shim_path(state_directory, name, SHIM_RECORD_SUFFIX);

    unlink(socket);
    unlink(record);
}

static void bury(struct shim *shim)
{
    remove_files(shim->daemon->state_directory, shim->name);
    shim_free(shim);
}

static void hand_in(struct shim *shim, struct shim_report *report)
{
    struct live_job *live = take_pointer(&shim->live);

    live->shim = NULL;
    move_to(shim, &shim->daemon->shims.finished);
    if (report) {
        report->failure[sizeof report->failure - 1] = '\0';
        shim->reusable &= report->reusable != 0;
    }
    shim->handle(live, report && report->job_id == live->job.id ? report : NULL);
}

/* A shim writes its record before it exits, so by now the record is whole or will never be. */
static void hand_in_record(struct shim *shim)
{
    auto_free char *path = shim_path(shim->daemon->state_directory, shim->name, SHIM_RECORD_SUFFIX);
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct shim_report report = {0};
    bool whole =
        fd >= 0 && read(fd, &report, sizeof report) >= (ssize_t)offsetof(struct shim_report, failure);

    hand_in(shim, whole ? &report : NULL);
}

static int on_shim_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct shim *shim = userdata;
    struct shim_report report = {0};

    ssize_t size = socket_receive(fd, &report, sizeof report, NULL, 0, MSG_DONTWAIT);
    if (size > 0 && shim->live)
        hand_in(shim, &report);
    if (size > 0 || size == -EAGAIN)
        return 0;

    hang_up(shim);
    if (shim->live)
        hand_in_record(shim);
    else if (shim->list == &shim->daemon->shims.idle)
        bury(shim);
    return 0;
}

static struct shim *shim_new(struct daemon *daemon, const char *name, int fd)
{
    struct shim *shim = must_calloc(1, sizeof *shim);

    *shim = (struct shim){daemon, must(strdup(name)), fd};
    if (fd >= 0)
        watch_set(daemon->event, &shim->source, fd, EPOLLIN, false, on_shim_io, shim);
    return shim;
}

static int spawn_idle(struct daemon *daemon, struct allot_error *err)
{
    uint64_t random;
    char name[32];
    int pair[2];

    if (getrandom(&random, sizeof random, GRND_INSECURE) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(err, errno, "cannot connect a shim");
    auto_close int ours = pair[0], theirs = pair[1];
    snprintf(name, sizeof name, SHIM_NAME_FORMAT, SHIM_PROTOCOL, random);

    /* Made here and not by the shim, so that there is no moment at which it lives but cannot be reached. */
    auto_free char *base = shim_path(daemon->state_directory, name, "");
    auto_free char *path = shim_path(daemon->state_directory, name, SHIM_SOCKET_SUFFIX);
    auto_close int listener = socket_listen(path, SOCK_SEQPACKET);
    if (listener < 0)
        return error_set(err, listener, "cannot create %s", path);

    pid_t pid;
    int r = spawn_helper((char *[]){daemon->shims.program, base, daemon->shims.cgroup_procs, NULL}, environ,
                         -1, (int[]){theirs, listener}, 2, &pid, err);
    if (r < 0) {
        unlink(path);
        return r;
    }

    struct shim *shim = shim_new(daemon, name, take_fd(&ours));
    shim->reusable = true;
    move_to(shim, &daemon->shims.idle);
    return 0;
}

static void attach(struct shim *shim, struct live_job *live, shim_report_handler *handle)
{
    move_to(shim, NULL);
    shim->live = live;
    shim->job_id = live->job.id;
    shim->handle = handle;
    live->shim = shim;
}

static ssize_t send_with_fds(const struct shim *shim, struct shim_order order, const int fds[SHIM_FDS])
{
    int present[SHIM_FDS];
    size_t n_present = 0;

    for (int i = 0; i < SHIM_FDS; i++)
        if (fds[i] >= 0) {
            order.fds_present |= 1U << i;
            present[n_present++] = fds[i];
        }
    return socket_send(shim->fd, &order, sizeof order, present, n_present, MSG_DONTWAIT);
}

int shims_assign(struct live_job *live, struct shim_order order, const int fds[SHIM_FDS],
                 shim_report_handler *handle, struct allot_error *err)
{
    struct daemon *daemon = live->daemon;

    order.job_id = live->job.id;
    order.time_limit_usec = live->job.time_limit_usec;

    /* An idle shim may have been killed a moment ago. */
    for (;;) {
        bool is_new = !daemon->shims.idle;
        int r = is_new ? spawn_idle(daemon, err) : 0;
        if (!daemon->shims.idle)
            return r;

        struct shim *shim = daemon->shims.idle;
        ssize_t sent = send_with_fds(shim, order, fds);
        if (sent >= 0) {
            attach(shim, live, handle);
            text_assign(&live->job.witness, shim->name);
            return 0;
        }
        bury(shim);
        if (is_new)
            return error_set(err, (int)sent, "cannot hand the job to a shim");
    }
}

static int connect_to_witness(const char *state_directory, const struct job *job)
{
    auto_free char *path = shim_path(state_directory, job->witness ?: "", SHIM_SOCKET_SUFFIX);

    return socket_connect(path, SOCK_SEQPACKET | SOCK_NONBLOCK);
}

int shims_reconnect(struct live_job *live, shim_report_handler *handle, struct allot_error *err)
{
    int fd = connect_to_witness(live->daemon->state_directory, &live->job);
    if (fd < 0 && fd != -ENOENT && fd != -ECONNREFUSED)
        return error_set(err, fd, "cannot reach the shim of job %" PRIu64, live->job.id);

    /* It is never reused, since it may be of an earlier release. */
    struct shim *shim = shim_new(live->daemon, live->job.witness ?: "", fd < 0 ? -1 : fd);
    attach(shim, live, handle);
    if (fd < 0)
        hand_in_record(shim);
    return 0;
}

int shims_check_version(const struct job *job, struct allot_error *err)
{
    bool has_shim = job->state == ALLOT_RUNNING && job->kind != JOB_LEASE && job->witness;

    if (has_shim && shim_protocol_of(job->witness) > SHIM_PROTOCOL)
        return error_say(err, EPROTO,
                         "job %" PRIu64
                         " was started by a later release of allot, whose shim protocol is %lu and not "
                         "%d; run that release until the job has ended",
                         job->id, shim_protocol_of(job->witness), SHIM_PROTOCOL);
    return 0;
}

void shims_dismiss(struct live_job *live)
{
    if (live->shim)
        bury(take_pointer(&live->shim));
}

static bool send_order(int fd, uint64_t job_id, struct shim_order order)
{
    order.job_id = job_id;
    return fd >= 0 && socket_send(fd, &order, sizeof order, NULL, 0, MSG_DONTWAIT) >= 0;
}

bool shims_send(const struct live_job *live, struct shim_order order)
{
    return live->shim && send_order(live->shim->fd, live->job.id, order);
}

int shims_send_for_client(const struct live_job *live, struct shim_order order, const int fds[SHIM_FDS],
                          struct allot_error *err)
{
    const struct shim *shim = live->shim;
    uint64_t id = order.job_id = live->job.id;

    if (!shim || shim->fd < 0)
        return error_say(err, EBUSY, "job %" PRIu64 " has lost its shim; try again in a moment", id);
    if (shim_protocol_of(shim->name) < SHIM_PROTOCOL_SESSIONS)
        return error_say(err, EINVAL,
                         "job %" PRIu64 " was started by an earlier release of allot, and cannot be entered",
                         id);
    /* A socket stops polling as writable when it is a quarter full. The rest is kept for a cancel. */
    if (poll(&(struct pollfd){shim->fd, POLLOUT}, 1, 0) == 0)
        return error_say(err, EBUSY, "the shim of job %" PRIu64 " is busy; try again in a moment", id);

    ssize_t sent = send_with_fds(shim, order, fds);
    return sent < 0 ? error_set(err, (int)sent, "cannot reach the shim of job %" PRIu64, id) : 0;
}

void shims_on_saved(struct daemon *daemon)
{
    struct shim_pool *pool = &daemon->shims;
    struct allot_error unused;
    const struct shim *counted;
    int n_idle;

    DL_COUNT(pool->idle, counted, n_idle);
    while (pool->finished) {
        struct shim *shim = pool->finished;

        if (send_order(shim->fd, shim->job_id, (struct shim_order){SHIM_STORED}) && shim->reusable &&
            n_idle++ < IDLE_MAX)
            move_to(shim, &pool->idle);
        else
            bury(shim);
    }
    if (!pool->idle)
        spawn_idle(daemon, &unused);
}

static void list_names(const char *state_directory, struct buffer *names)
{
    auto_free char *path = shim_path(state_directory, "", "");
    auto_closedir DIR *directory = opendir(path);

    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            buffer_printf(names, "%.*s%c", (int)strcspn(entry->d_name, "."), entry->d_name, '\0');
}

void shims_sweep(struct daemon *daemon)
{
    auto_buffer struct buffer witnesses = {0}, names = {0};

    DAEMON_FOREACH_JOB(live, daemon)
        if (live->job.state == ALLOT_RUNNING && live->job.witness)
            strings_add(&witnesses, live->job.witness);

    list_names(daemon->state_directory, &names);
    STRINGS_FOREACH(name, &names)
        if (!strings_contain(&witnesses, name))
            remove_files(daemon->state_directory, name);
}

bool shims_any_alive(const char *state_directory)
{
    auto_buffer struct buffer names = {0};

    list_names(state_directory, &names);
    STRINGS_FOREACH(name, &names)
        if (shims_job_is_alive(state_directory, &(struct job){.witness = (char *)name}, false))
            return true;
    return false;
}

bool shims_job_is_alive(const char *state_directory, const struct job *job, bool kill)
{
    auto_close int fd = connect_to_witness(state_directory, job);

    if (kill)
        send_order(fd, job->id, (struct shim_order){SHIM_CANCEL});
    return fd >= 0;
}

int shims_init(struct daemon *daemon, struct allot_error *err)
{
    struct shim_pool *pool = &daemon->shims;

    auto_free char *directory = shim_path(daemon->state_directory, "", "");
    int r = make_directories(directory, 0700);
    if (r < 0)
        return error_set(err, r, "cannot create %s", directory);
    r = installed_path(SHIM_PROGRAM, pool->program, err);
    if (r == 0 && access(pool->program, X_OK) < 0)
        return error_set(err, errno, "cannot run %s", pool->program);
    return r;
}

void shims_done(struct daemon *daemon)
{
    DAEMON_FOREACH_JOB(live, daemon)
        if (live->shim)
            shim_free(take_pointer(&live->shim));
    while (daemon->shims.idle)
        bury(daemon->shims.idle);
    while (daemon->shims.finished)
        shim_free(daemon->shims.finished);
    free(daemon->shims.cgroup_procs);
}
