#include "daemon/instance.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"
#include "daemon/logins.h"
#include "daemon/shims.h"
#include "isolate/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define SHIM_EXIT_USEC (10 * USEC_PER_SEC)

static const char *const path_settings[HIERARCHIES] = {"cgroup", "cgroup-memory", "cgroup-cpu"};

static int take_lock(struct daemon *daemon, struct allot_error *err)
{
    auto_free char *path = must_format("%s/lock", daemon->state_directory);
    struct flock lock = {.l_type = F_WRLCK};

    daemon->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (daemon->lock_fd < 0)
        return error_set(err, errno, "cannot open %s", path);
    /* This kind of lock belongs to the process, so no child that is still starting can keep it after
     * a crash. */
    if (fcntl(daemon->lock_fd, F_SETLK, &lock) == 0)
        return 0;
    if (errno != EAGAIN && errno != EACCES)
        return error_set(err, errno, "cannot lock %s", path);
    fcntl(daemon->lock_fd, F_GETLK, &lock);
    return error_say(err, EALREADY, "another allotd (pid %d) is using %s; stop it first", lock.l_pid,
                     daemon->state_directory);
}

/* The same for as long as the directory lasts, even if it is moved, and different for a copy of it. */
static char *instance_name(const char *state_directory)
{
    struct statx status = {0};

    statx(AT_FDCWD, state_directory, 0, STATX_INO | STATX_BTIME, &status);
    return must_format("allot-%" PRIx32 "%02" PRIx32 "-%" PRIx64 "-%" PRIx32, status.stx_dev_major,
                       status.stx_dev_minor, (uint64_t)status.stx_ino, status.stx_btime.tv_nsec);
}

static int open_store(struct daemon *daemon, struct allot_error *err)
{
    auto_free char *path = must_format("%s/" STORE_FILE, daemon->state_directory);
    auto_free char *name = instance_name(daemon->state_directory);
    struct stat status;

    if ((stat(path, &status) < 0 || status.st_size == 0) && shims_any_alive(daemon->state_directory))
        return error_say(
            err, EBUSY, "%s is missing or empty, but its jobs are still running; restore it, or let them end",
            path);

    int r = store_open(daemon->state_directory, &daemon->store, err);
    for (int i = 0; r == 0 && i < HIERARCHIES; i++) {
        auto_free char *cgroup = store_setting(daemon->store, path_settings[i]);

        if (cgroup && strcmp(basename(cgroup), name) == 0)
            daemon->tree.paths[i] = take_pointer(&cgroup);
    }
    return r;
}

bool instance_serves_all_users(bool is_private)
{
    return geteuid() == 0 && !is_private;
}

int instance_open(struct daemon *daemon, const char *state_directory, struct allot_error *err)
{
    /* Users may pass through to their own logs, and list nothing. */
    int r = make_directories(state_directory, instance_serves_all_users(daemon->is_private) ? 0711 : 0700);
    if (r < 0 || !(daemon->state_directory = realpath(state_directory, NULL)))
        return error_set(err, r < 0 ? r : errno, "cannot create %s", state_directory);
    r = take_lock(daemon, err);
    if (r == 0)
        r = logs_open(&daemon->logs, daemon->state_directory, err);
    return r < 0 ? r : open_store(daemon, err);
}

/* Returns the pid of the idle process that keeps the scope alive, or 0 if jobs must do without a scope. */
static pid_t start_scope(struct daemon *daemon)
{
    struct allot_error err;
    pid_t keeper = 0;

    if (sd_booted() <= 0)
        return 0;
    if (spawn_helper((char *[]){daemon->shims.program, "--keep-scope", NULL}, environ, -1, NULL, 0, &keeper,
                     &err) == 0 &&
        scope_start(keeper, !daemon->is_private, &err) == 0)
        return keeper;

    log_line("%s; jobs will be in the daemon's own cgroup", err.message);
    if (keeper > 0)
        kill(keeper, SIGKILL);
    return 0;
}

static bool has_job_cgroups(const struct tree *tree)
{
    auto_buffer struct buffer ids = {0};

    tree_list_jobs(tree, &ids);
    return ids.size > 0;
}

static int open_tree_at_its_paths(struct daemon *daemon, pid_t keeper, struct allot_error *err)
{
    int r = tree_open(&daemon->tree, keeper, err);
    auto_free char *procs =
        must_format("%s/" TREE_HELPERS "/cgroup.procs", daemon->tree.paths[HIERARCHY_UNIFIED]);

    text_assign(&daemon->shims.cgroup_procs, access(procs, F_OK) == 0 ? procs : NULL);
    return r;
}

static int open_tree(struct daemon *daemon, struct allot_error *err)
{
    struct tree *tree = &daemon->tree;

    /* Running jobs cannot move, and an ended one's cgroup tells whether it ran out of memory. So while there
     * are any the tree stays where it is, wherever we were started. */
    if (has_job_cgroups(tree) && access(tree->paths[HIERARCHY_UNIFIED] ?: "", F_OK) == 0)
        return open_tree_at_its_paths(daemon, 0, err);
    if (tree_destroy(tree, err) < 0)
        log_line("%s", err->message);

    auto_free char *name = instance_name(daemon->state_directory);
    pid_t keeper = start_scope(daemon);

    /* Saved before they exist, so that no crash leaves cgroups that nothing knows of. */
    int r = tree_locate(tree, keeper ?: getpid(), name, err);
    for (int i = 0; r == 0 && i < HIERARCHIES; i++)
        store_set_setting(daemon->store, path_settings[i], tree->paths[i]);
    if (r == 0)
        r = store_commit(daemon->store, err);
    if (r == 0)
        r = open_tree_at_its_paths(daemon, keeper, err);
    if (r < 0 && keeper > 0)
        kill(keeper, SIGKILL);
    return r;
}

int instance_isolate(struct daemon *daemon, struct allot_error *err)
{
    struct tree *tree = &daemon->tree;

    if (geteuid() != 0 || daemon->config->advisory) {
        text_assign(&daemon->not_enforced, geteuid() != 0 ? "the daemon is not root" : "as the config says");
        if (tree_has_running_jobs(tree))
            return error_say(err, EBUSY, "jobs are running under enforced isolation; let them end first");
        tree_close(tree);
        return 0;
    }

    int r = open_tree(daemon, err);
    if (r == -EIO)
        return r;
    if (r < 0 && (!daemon->is_private || tree_has_running_jobs(tree)))
        return error_wrap(err, r, "cannot isolate jobs (to run without that, set 'isolation: advisory')");
    if (r < 0) {
        text_assign(&daemon->not_enforced, err->message);
        tree_destroy(tree, err);
        tree_close(tree);
        return 0;
    }

    daemon->enforced = true;
    return 0;
}

void instance_repair(struct daemon *daemon)
{
    struct allot_error err;

    if (daemon->enforced && faccessat(daemon->tree.fds[HIERARCHY_UNIFIED], "cgroup.procs", F_OK, 0) < 0 &&
        open_tree(daemon, &err) < 0)
        log_line("%s", err.message);
    logins_refresh(daemon);
}

void instance_close(struct daemon *daemon)
{
    struct allot_error err;

    if (daemon->tree.fds[HIERARCHY_UNIFIED] >= 0 && !has_job_cgroups(&daemon->tree) &&
        tree_destroy(&daemon->tree, &err) < 0)
        log_line("%s", err.message);
    tree_close(&daemon->tree);
    store_close(daemon->store);
    logs_close(&daemon->logs);
    close_fd(&daemon->lock_fd);
    free(daemon->state_directory);
    free(daemon->not_enforced);
}

struct teardown {
    const char *state_directory;
    bool force;
};

static int end_job(struct job *job, const struct buffer *argv, void *userdata, struct allot_error *err)
{
    const struct teardown *teardown = userdata;

    if (job->state == ALLOT_RUNNING && job->kind != JOB_LEASE &&
        shims_job_is_alive(teardown->state_directory, job, teardown->force) && !teardown->force)
        return error_say(err, EBUSY, "job %" PRIu64 " is running; let it end, or use --force", job->id);
    return 0;
}

int instance_teardown(struct daemon *daemon, const char *state_directory, bool force, struct allot_error *err)
{
    auto_free char *store_path = must_format("%s/" STORE_FILE, state_directory);
    if (access(store_path, F_OK) < 0)
        return error_set(err, errno, "cannot find %s", store_path);

    /* Shims are asked first, so that they record how their jobs ended, and because advisory jobs have no
     * cgroup. */
    int r = instance_open(daemon, state_directory, err);
    if (r == 0)
        r = store_visit_jobs(daemon->store, &daemon->machine, (struct job_query){SELECT_ACTIVE}, end_job,
                             &(struct teardown){daemon->state_directory, force}, err);
    if (r < 0)
        return r;

    for (uint64_t deadline = steady_usec() + SHIM_EXIT_USEC;
         steady_usec() < deadline && shims_any_alive(daemon->state_directory);)
        poll(NULL, 0, 5);
    if (!force && tree_has_running_jobs(&daemon->tree))
        return error_say(err, EBUSY, "jobs are running; let them end, or use --force");
    r = tree_destroy(&daemon->tree, err);
    return r < 0 ? r : logins_teardown(daemon, err);
}
