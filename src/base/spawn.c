#include "base/spawn.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/socket.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int spawn_helper(char *const *argv, char *const *envp, int output_fd, const int *fds, size_t n_fds,
                 pid_t *ret_pid, struct allot_error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    int first_unused = SPAWN_FIRST_FD + (int)n_fds, copies[SOCKET_FDS_MAX];

    assert(n_fds <= SOCKET_FDS_MAX);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !failure; fd++)
        failure = posix_spawn_file_actions_adddup2(&actions, output_fd < 0 ? STDIN_FILENO : output_fd, fd);
    for (size_t i = 0; i < n_fds; i++) {
        /* Copied out of the way first, or placing one could overwrite the next. */
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, first_unused);
        if (!failure)
            failure = copies[i] < 0
                          ? errno
                          : posix_spawn_file_actions_adddup2(&actions, copies[i], SPAWN_FIRST_FD + (int)i);
    }
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&actions, first_unused);
    if (!failure)
        failure = posix_spawn(ret_pid, argv[0], &actions, &attributes, argv, envp);

    close_fds(copies, n_fds);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure ? error_set(err, failure, "cannot start %s", argv[0]) : 0;
}

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *find_program(const char *name)
{
    auto_free char *folders = must(strdup(getenv("PATH") ?: "/usr/bin:/bin"));

    if (strchr(name, '/'))
        return is_program(name) ? must(strdup(name)) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        auto_free char *path = must_format("%s/%s", *folder ? folder : ".", name);

        if (is_program(path))
            return take_pointer(&path);
    }
    return NULL;
}

void fill_standard_fds(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR); // NOLINT(android-cloexec-open): children inherit these
}
