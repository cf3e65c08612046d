/*
 * storm-job FOLDER NAME MSEC FAILURES MANNER: the job that tests/storm runs. It appends to FOLDER/records
 * what the kernel says of it as it starts, and the status that it ends with. Its first FAILURES attempts
 * exit 3.
 *
 * Each GPU has a file, FOLDER/locks/gpuN, with a byte for each quarter of it. The job locks as many as it was
 * given. The kernel keeps those locks until the job's last process has gone, so too few free bytes prove an
 * overlap, whatever any clock or ledger says.
 *
 * MANNER is plain; deaf, to ignore TERM; or orphan, to leave a process behind that keeps the locks.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static constexpr int GPUS = 8;
static constexpr int QUARTERS = 4;
static constexpr int FAILURE_STATUS = 3;
static constexpr useconds_t ORPHAN_USEC = 30'000;

static const char *variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value && *value ? value : fallback;
}

static int open_for_gpu(const char *folder, int gpu)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/gpu%d", folder, gpu);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool lock_byte(int fd, int command, short type, off_t byte)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}) == 0;
}

static bool occupy(int gpu, int quarters)
{
    int fd = open_for_gpu("locks", gpu);

    /* One at a time, or two sharers could each pass over a byte that is freed behind them. */
    lock_byte(fd, F_OFD_SETLKW, F_WRLCK, QUARTERS);
    for (int byte = 0; byte < QUARTERS && quarters > 0; byte++)
        quarters -= lock_byte(fd, F_OFD_SETLK, F_WRLCK, byte);
    lock_byte(fd, F_OFD_SETLK, F_UNLCK, QUARTERS);
    return quarters == 0;
}

int main(int argc, char **argv)
{
    if (argc != 6 || chdir(argv[1]) < 0) {
        fputs("Usage: storm-job FOLDER NAME MSEC FAILURES MANNER\n", stderr);
        return EXIT_FAILURE;
    }
    if (strcmp(argv[5], "deaf") == 0)
        signal(SIGTERM, SIG_IGN);

    int quarters = (int)(strtod(variable("ALLOT_GPU_SHARE", "1"), nullptr) * QUARTERS);
    unsigned opened = 0, crowded = 0;
    for (int gpu = 0; gpu < GPUS; gpu++)
        /* No driver answers for these nodes, so this is how the filter lets one through. */
        if (open_for_gpu("probes", gpu) < 0 && errno == ENXIO) {
            opened |= 1U << gpu;
            crowded |= occupy(gpu, quarters) ? 0 : 1U << gpu;
        }

    char run[256];
    const char *attempts = variable("ALLOT_ATTEMPTS", "0");
    snprintf(run, sizeof run, "%s %s %s %s", attempts, variable("ALLOT_PREEMPTIONS", "0"), argv[2],
             variable("ALLOT_TASK_ID", "0"));

    /* Its shim leads its session, and unlike its parent that stays so if the shim is killed. */
    int records = open("records", O_WRONLY | O_APPEND | O_CLOEXEC);
    dprintf(records, "start %s %s %u %d %u %u %s\n", run, variable("ALLOT_JOB_ID", "0"), getuid(), getsid(0),
            opened, crowded, variable("ALLOT_DEVICES", "-"));

    usleep((useconds_t)strtoul(argv[3], nullptr, 10) * 1000);
    if (strcmp(argv[5], "orphan") == 0 && fork() == 0) {
        setsid();
        usleep(ORPHAN_USEC);
        _exit(EXIT_SUCCESS);
    }

    int status = strtol(attempts, nullptr, 10) < strtol(argv[4], nullptr, 10) ? FAILURE_STATUS : EXIT_SUCCESS;
    dprintf(records, "end %s %d\n", run, status);
    return status;
}
