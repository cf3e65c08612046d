/*
 * Preloaded into one daemon or command, this makes the machine go wrong for that process alone. Each mishap
 * lasts while a file of its name is in the folder $MISHAPS:
 *
 *   sync-fails          fsync and fdatasync give EIO, though what was written stays readable, as on Linux
 *   clock               the date is off by the number of seconds in the file
 *   names-hang          looking up a user or group blocks
 *   descriptors-leak    each connection costs a descriptor
 *   memory-leaks        each connection costs a megabyte
 *   cgroups-leak        jobs' cgroups are not removed
 *   moves-hang          the daemon blocks once it has made a container's cgroup
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

static constexpr size_t LEAK_BYTES = 1 << 20;
static constexpr useconds_t HANG_STEP_USEC = 10'000;

/* `ret_number` may be null. */
static bool is_on(const char *mishap, long *ret_number)
{
    char path[PATH_MAX], text[32] = "";
    int saved_errno = errno;

    snprintf(path, sizeof path, "%s/%s", getenv("MISHAPS") ?: "/nonexistent", mishap);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && ret_number && read(fd, text, sizeof text - 1) > 0)
        *ret_number = strtol(text, nullptr, 10);
    if (fd >= 0)
        close(fd);
    errno = saved_errno;
    return fd >= 0;
}

static int fail_with_eio()
{
    errno = EIO;
    return -1;
}

static void await_name_service()
{
    while (is_on("names-hang", nullptr))
        usleep(HANG_STEP_USEC);
}

/* glibc's headers give parameters reserved names. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)

int fsync(int fd)
{
    return is_on("sync-fails", nullptr) ? fail_with_eio() : REAL(fsync)(fd);
}

int fdatasync(int fd)
{
    return is_on("sync-fails", nullptr) ? fail_with_eio() : REAL(fdatasync)(fd);
}

int clock_gettime(clockid_t clock, struct timespec *ret_time)
{
    long seconds = 0;
    int r = REAL(clock_gettime)(clock, ret_time);

    if (r == 0 && clock == CLOCK_REALTIME && is_on("clock", &seconds))
        ret_time->tv_sec += seconds;
    return r;
}

#define HANGING_LOOKUPS(function, key_type, entry_type)                                                      \
    struct entry_type *function(key_type key)                                                                \
    {                                                                                                        \
        await_name_service();                                                                                \
        return REAL(function)(key);                                                                          \
    }                                                                                                        \
    int function##_r(key_type key, struct entry_type *entry, char *space, size_t size,                       \
                     struct entry_type **ret_found)                                                          \
    {                                                                                                        \
        await_name_service();                                                                                \
        return REAL(function##_r)(key, entry, space, size, ret_found);                                       \
    }

HANGING_LOOKUPS(getpwnam, const char *, passwd)
HANGING_LOOKUPS(getpwuid, uid_t, passwd)
HANGING_LOOKUPS(getgrnam, const char *, group)
HANGING_LOOKUPS(getgrgid, gid_t, group)

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
    int fd = REAL(accept4)(listener, address, size, flags);

    if (fd >= 0 && is_on("descriptors-leak", nullptr))
        (void)open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && is_on("memory-leaks", nullptr) &&
        mmap(nullptr, LEAK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
             0) == MAP_FAILED)
        abort();
    return fd;
}

int unlinkat(int dir_fd, const char *path, int flags)
{
    bool is_jobs_cgroup = flags == AT_REMOVEDIR && strncmp(path, "job-", strlen("job-")) == 0;

    return is_jobs_cgroup && is_on("cgroups-leak", nullptr) ? 0 : REAL(unlinkat)(dir_fd, path, flags);
}

int mkdir(const char *path, mode_t mode)
{
    int r = REAL(mkdir)(path, mode);

    while (strstr(path, "/container/") && is_on("moves-hang", nullptr))
        usleep(HANG_STEP_USEC);
    return r;
}

#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
