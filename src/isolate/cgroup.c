#include "isolate/cgroup.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int cgroup_open_events(int cgroup_fd)
{
    int fd = openat(cgroup_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

bool cgroup_is_populated(int events_fd)
{
    char text[256] = "";

    if (pread(events_fd, text, sizeof text - 1, 0) < 0)
        return errno != ENODEV;
    return !text_field(text, "populated 0");
}

bool cgroup_await_empty(int cgroup_fd, uint64_t patience_usec)
{
    auto_close int events_fd = cgroup_open_events(cgroup_fd);
    uint64_t deadline = steady_usec() + patience_usec;

    while (events_fd >= 0 && cgroup_is_populated(events_fd))
        if (poll(&(struct pollfd){events_fd, POLLPRI}, 1, poll_timeout(deadline)) == 0)
            return false;
    return true;
}

static int list_children(int cgroup_fd, struct buffer *names)
{
    struct stat status;

    /* Most have none, which their link count tells. */
    if (fstat(cgroup_fd, &status) == 0 && status.st_nlink == 2)
        return 0;

    auto_close int fd = openat(cgroup_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_closedir DIR *children = fd < 0 ? NULL : fdopendir(fd);
    if (!children)
        return errno == ENOENT ? 0 : -errno;
    take_fd(&fd);

    for (const struct dirent *child; (child = readdir(children));)
        if (child->d_type == DT_DIR && strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
            strings_add(names, child->d_name);
    return 0;
}

static int list_own_processes(int cgroup_fd, struct buffer *pids)
{
    auto_buffer struct buffer text = {0};
    int r = file_read(cgroup_fd, "cgroup.procs", SIZE_MAX, &text);

    for (char *rest = text.data; rest;) {
        pid_t pid = (pid_t)strtol(strsep(&rest, "\n"), NULL, 10);
        /* A process outside our pid namespace reads as 0, which kill(2) would take for our own group. */
        if (pid > 0)
            buffer_append(pids, &pid, sizeof pid);
    }
    return r;
}

static void list_processes_below(int cgroup_fd, struct buffer *pids)
{
    auto_buffer struct buffer names = {0};

    list_children(cgroup_fd, &names);
    STRINGS_FOREACH(name, &names) {
        auto_close int fd = openat(cgroup_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (fd >= 0)
            cgroup_list_processes(fd, pids);
    }
}

int cgroup_list_processes(int cgroup_fd, struct buffer *pids)
{
    int r = list_own_processes(cgroup_fd, pids);

    list_processes_below(cgroup_fd, pids);
    return r;
}

static void signal_each(const struct buffer *pids, int number)
{
    VECTOR_FOREACH(const pid_t, pid, pids)
        kill(*pid, number);
}

void cgroup_signal(int cgroup_fd, int number)
{
    auto_buffer struct buffer pids = {0};

    if (number == SIGKILL && file_printf(cgroup_fd, "cgroup.kill", "1") == 0)
        return;
    list_own_processes(cgroup_fd, &pids);
    signal_each(&pids, number);
}

void cgroup_signal_below(int cgroup_fd, int number)
{
    auto_buffer struct buffer pids = {0};

    list_processes_below(cgroup_fd, &pids);
    signal_each(&pids, number);
}

int cgroup_remove_below(int cgroup_fd)
{
    auto_buffer struct buffer names = {0};
    int r = list_children(cgroup_fd, &names);

    STRINGS_FOREACH(name, &names)
        r = cgroup_remove(cgroup_fd, name) ?: r;
    return r;
}

int cgroup_remove(int parent_fd, const char *name)
{
    if (unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    if (errno != EBUSY)
        return -errno;

    auto_close int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    cgroup_remove_below(fd);
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT ? 0 : -errno;
}

pid_t cgroup_fork(int cgroup_fd, bool *ret_inside)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)cgroup_fd};
    pid_t pid = cgroup_fd < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);

    /* Seccomp profiles commonly refuse clone3. */
    *ret_inside = pid >= 0;
    return pid >= 0 ? pid : fork();
}
