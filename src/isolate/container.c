#include "isolate/container.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "base/socket.h"
#include "isolate/cgroup.h"
#include "isolate/job_cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define CGROUP_NAME "container"

static int check_process(pid_t pid, uid_t uid, struct allot_error *err)
{
    auto_free char *path = must_format("/proc/%d/status", pid);
    auto_free char *owner = must_format("\t%u\t%u\t%u\t%u\n", uid, uid, uid, uid);
    auto_buffer struct buffer status = {};

    if (file_read(AT_FDCWD, path, SIZE_MAX, &status) < 0)
        return error_say(err, ENOENT, "there is no process %d", pid);
    if (strncmp(text_field(buffer_text(&status), "Uid:") ?: "", owner, strlen(owner)) != 0)
        return error_say(err, EPERM, "process %d does not run as the job's user", pid);

    const char *numbers = text_field(buffer_text(&status), "NSpid:") ?: "";
    size_t length = strcspn(numbers, "\n");
    if (length <= strlen("\t1") || strncmp(numbers + length - strlen("\t1"), "\t1", strlen("\t1")) != 0)
        return error_say(err, EPERM, "process %d is not the first of a container", pid);
    /* A first thread that has ended stays in its old cgroup, and /proc would give that for the others. */
    if (!text_field(buffer_text(&status), "Threads:\t1\n"))
        return error_say(err, EPERM, "process %d has more than one thread", pid);
    return 0;
}

/* Cgroups take only a number, and its user can end the process and so free that for a stranger. */
static int write_pid(int fd, pid_t pid, int pidfd)
{
    return fd >= 0 && process_exists(pidfd) && dprintf(fd, "%d", pid) > 0 ? 0 : -errno;
}

static int move_in_v1(const struct tree *tree, uint64_t job_id, pid_t pid, int pidfd, struct allot_error *err)
{
    int fds[HIERARCHIES] = {-1, -1, -1};
    int r = job_cgroup_open_tasks(tree, job_id, fds, err);

    for (int i = HIERARCHY_MEMORY; r == 0 && i < HIERARCHIES; i++)
        if (fds[i] >= 0 && (r = write_pid(fds[i], pid, pidfd)) < 0)
            r = error_set(err, r, "cannot apply the job's limits to its container");
    close_fds(fds, HIERARCHIES);
    return r;
}

/* Both paths end in a slash. */
static int move(const char *from, const char *job_path, pid_t pid, int pidfd, struct allot_error *err)
{
    auto_free char *to = must_format("%s" CGROUP_NAME "/", job_path);
    if (strcmp(from, to) == 0)
        return 0;

    auto_close int from_fd = open(from, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (from_fd < 0)
        return error_set(err, errno, "cannot open the container's cgroup");
    /* It could take another job's device along, open. */
    if (strncmp(from, job_path, strlen(job_path)) != 0 && filter_confines_a_job(from_fd))
        return error_say(err, EPERM, "process %d belongs to another job", pid);
    if (cgroup_remove(AT_FDCWD, to) == -EBUSY)
        return error_say(err, EBUSY, "the job already has a container");

    auto_close int to_fd = mkdir(to, 0755) < 0 ? -1 : open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to_fd < 0)
        return error_set(err, errno, "cannot create a cgroup for the container");

    /* The job's filter allows all that allot does not manage, such as a disk whose node is in the image. */
    int r = filter_copy_others(from_fd, to_fd, err);
    auto_close int procs_fd = openat(to_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    if (r == 0 && (r = write_pid(procs_fd, pid, pidfd)) < 0)
        return error_set(err, r, "cannot move the container into its job");
    return r;
}

int container_move_into_job(const struct tree *tree, uint64_t job_id, uid_t uid, pid_t pid,
                            struct allot_error *err)
{
    auto_free char *job_path =
        must_format("%s/" JOB_CGROUP_PREFIX "%" PRIu64 "/", tree->paths[HIERARCHY_UNIFIED], job_id);
    struct tree former = TREE_INIT;

    /* First, so that all that is read below is of this process, if it still exists when it is moved. */
    auto_close int pidfd = process_open(pid);
    if (pidfd < 0)
        return errno == ESRCH ? error_say(err, ENOENT, "there is no process %d", pid)
                              : error_set(err, errno, "cannot watch process %d", pid);

    int r = tree_locate(&former, pid, "", err);
    r = check_process(pid, uid, err) ?: r;
    if (r == 0)
        r = move(former.paths[HIERARCHY_UNIFIED], job_path, pid, pidfd, err);
    tree_close(&former);
    return r < 0 ? r : move_in_v1(tree, job_id, pid, pidfd, err);
}
