#include "isolate/job_cgroup.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "isolate/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define CPU_PERIOD_USEC 100000
#define MOVE_PASSES_MAX 100
#define UNSTARTED_EXIT_USEC (10 * USEC_PER_SEC)

static struct short_text cgroup_name(uint64_t id)
{
    struct short_text name;

    snprintf(name.text, sizeof name.text, JOB_CGROUP_PREFIX "%" PRIu64, id);
    return name;
}

static int open_in(const struct tree *tree, enum hierarchy hierarchy, uint64_t id, bool create)
{
    struct short_text name = cgroup_name(id);
    int tree_fd = tree->fds[hierarchy];

    if (tree_fd < 0)
        return -ENOENT;
    if (create && mkdirat(tree_fd, name.text, 0755) < 0 && errno != EEXIST)
        return -errno;

    int fd = openat(tree_fd, name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int job_cgroup_open(const struct tree *tree, uint64_t id)
{
    return open_in(tree, HIERARCHY_UNIFIED, id, false);
}

bool job_cgroup_is_populated(const struct tree *tree, uint64_t id)
{
    auto_close int fd = job_cgroup_open(tree, id);
    auto_close int events_fd = fd < 0 ? fd : cgroup_open_events(fd);

    return events_fd < 0 ? events_fd != -ENOENT : cgroup_is_populated(events_fd);
}

static uint64_t read_number(int fd, const char *file, const char *key)
{
    auto_buffer struct buffer text = {0};

    file_read(fd, file, SIZE_MAX, &text);
    return strtoull(text_field(buffer_text(&text), key) ?: "", NULL, 10);
}

static int limit_memory_v1(int fd, uint64_t mib)
{
    int64_t bytes = mib ? (int64_t)(mib << 20) : -1;

    /* The limit with swap may never be the lower of the two. It is absent when swap is not accounted. */
    file_printf(fd, "memory.memsw.limit_in_bytes", "-1");
    int r = file_printf(fd, "memory.limit_in_bytes", "%" PRId64, bytes);
    file_printf(fd, "memory.memsw.limit_in_bytes", "%" PRIu64, read_number(fd, "memory.limit_in_bytes", ""));
    return r;
}

static int limit_memory_v2(int fd, uint64_t mib)
{
    /* Where v1 refuses a limit below what is in use, v2 would kill the job. */
    if (mib && read_number(fd, "memory.stat", "anon ") + read_number(fd, "memory.stat", "shmem ") > mib << 20)
        return -EBUSY;

    file_printf(fd, "memory.swap.max", mib ? "0" : "max");
    return file_printf(fd, "memory.max", mib ? "%" PRIu64 : "max", mib << 20);
}

static int limit_cpu_v1(int fd, uint64_t vcores)
{
    int r = file_printf(fd, "cpu.cfs_quota_us", vcores ? "%" PRIu64 : "-1", vcores * CPU_PERIOD_USEC);

    /* v1 refuses more than an ancestor has, and that ancestor's quota then binds instead. */
    return r == -EINVAL ? file_printf(fd, "cpu.cfs_quota_us", "-1") : r;
}

static int limit_cpu_v2(int fd, uint64_t vcores)
{
    return file_printf(fd, "cpu.max", vcores ? "%" PRIu64 : "max", vcores * CPU_PERIOD_USEC);
}

/* Sets one limit. Sets `ret_v1_fd` to the v1 cgroup that the job must be in, if there is one. */
static int apply_limit(const struct tree *tree, enum hierarchy which, uint64_t id, struct job_limits limits,
                       int *ret_v1_fd, struct allot_error *err)
{
    bool is_memory = which == HIERARCHY_MEMORY, is_v1 = tree->fds[which] >= 0;
    uint64_t amount = is_memory ? limits.memory_mib : limits.vcores;
    if (!tree->limits[which])
        return 0;

    auto_close int fd = open_in(tree, is_v1 ? which : HIERARCHY_UNIFIED, id, is_v1 && amount > 0);
    if (fd == -ENOENT && amount == 0)
        return 0;

    int r = fd;
    if (fd >= 0 && is_memory)
        r = (is_v1 ? limit_memory_v1 : limit_memory_v2)(fd, amount);
    else if (fd >= 0)
        r = (is_v1 ? limit_cpu_v1 : limit_cpu_v2)(fd, amount);
    if (r == -EBUSY)
        return error_say(err, r, "job %" PRIu64 " already uses more than %s of memory", id,
                         format_memory(amount).text);
    if (r < 0)
        return error_set(err, r, "cannot limit the job's %s", is_memory ? "memory" : "CPU");
    if (is_v1)
        *ret_v1_fd = take_fd(&fd);
    return 0;
}

int job_cgroup_create(const struct tree *tree, uint64_t id, struct job_limits limits,
                      int ret_fds[HIERARCHIES], struct allot_error *err)
{
    int fd = ret_fds[HIERARCHY_UNIFIED] = open_in(tree, HIERARCHY_UNIFIED, id, true);
    if (fd == -ENOENT || fd == -ENODEV)
        return error_say(err, EAGAIN, "the daemon's cgroups have been removed");
    if (fd < 0)
        return error_set(err, fd, "cannot create the job's cgroup");

    int r = 0;
    for (enum hierarchy which = HIERARCHY_MEMORY; r == 0 && which < HIERARCHIES; which++) {
        auto_close int v1_fd = -1;

        if (which == HIERARCHY_MEMORY ? limits.memory_mib : limits.vcores)
            r = apply_limit(tree, which, id, limits, &v1_fd, err);
        if (v1_fd >= 0 && (ret_fds[which] = openat(v1_fd, "tasks", O_WRONLY | O_CLOEXEC)) < 0)
            r = error_set(err, errno, "cannot open the job's v1 cgroup");
    }
    return r;
}

int job_cgroup_open_tasks(const struct tree *tree, uint64_t id, int ret_fds[HIERARCHIES],
                          struct allot_error *err)
{
    for (enum hierarchy which = HIERARCHY_MEMORY; which < HIERARCHIES; which++) {
        if (tree->fds[which] < 0)
            continue;

        /* Even where the job has no limit: one that is set before the process is born must bind it too. */
        auto_close int fd = open_in(tree, which, id, true);
        if (fd < 0 || (ret_fds[which] = openat(fd, "tasks", O_WRONLY | O_CLOEXEC)) < 0)
            return error_set(err, fd < 0 ? fd : errno, "cannot open the job's v1 cgroup");
    }
    return 0;
}

int job_cgroup_set_filter(struct tree *tree, uint64_t id, const struct filter_rules *rules,
                          struct allot_error *err)
{
    auto_close int fd = job_cgroup_open(tree, id);

    if (fd < 0)
        return fd == -ENOENT ? 0 : error_set(err, fd, "cannot open the job's cgroup");
    return filter_attach(&tree->filters, fd, rules, true, err);
}

/* A job that started with no limit is outside the v1 cgroup, and may fork while it is being moved. */
static void move_processes(int from_fd, int to_fd)
{
    for (int pass = 0; pass < MOVE_PASSES_MAX; pass++) {
        auto_buffer struct buffer all = {0}, moved = {0};

        cgroup_list_processes(from_fd, &all);
        cgroup_list_processes(to_fd, &moved);
        if (moved.size >= all.size)
            return;
        VECTOR_FOREACH(const pid_t, pid, &all)
            file_printf(to_fd, "cgroup.procs", "%d", *pid);
    }
}

int job_cgroup_set_limits(const struct tree *tree, uint64_t id, struct job_limits limits,
                          struct allot_error *err)
{
    auto_close int fd = job_cgroup_open(tree, id);

    for (enum hierarchy which = HIERARCHY_MEMORY; fd >= 0 && which < HIERARCHIES; which++) {
        auto_close int v1_fd = -1;
        int r = apply_limit(tree, which, id, limits, &v1_fd, err);
        if (r < 0)
            return r;
        if (v1_fd >= 0)
            move_processes(fd, v1_fd);
    }
    return 0;
}

bool job_cgroup_ran_out_of_memory(const struct tree *tree, uint64_t id)
{
    bool is_v1 = tree->fds[HIERARCHY_MEMORY] >= 0;
    auto_close int fd = open_in(tree, is_v1 ? HIERARCHY_MEMORY : HIERARCHY_UNIFIED, id, false);

    return fd >= 0 && read_number(fd, is_v1 ? "memory.oom_control" : "memory.events", "oom_kill ") > 0;
}

int job_cgroup_remove(const struct tree *tree, uint64_t id)
{
    struct short_text name = cgroup_name(id);
    int r = tree->fds[HIERARCHY_UNIFIED] < 0 ? 0 : cgroup_remove(tree->fds[HIERARCHY_UNIFIED], name.text);

    /* Only v2 tracks the job. A v1 cgroup that lingers is swept at the next start. */
    for (int i = HIERARCHY_MEMORY; r == 0 && i < HIERARCHIES; i++)
        if (tree->fds[i] >= 0)
            cgroup_remove(tree->fds[i], name.text);
    return r;
}

bool job_cgroup_remove_unstarted(const struct tree *tree, uint64_t id)
{
    auto_close int fd = job_cgroup_open(tree, id);
    bool is_empty = fd < 0 || cgroup_await_empty(fd, UNSTARTED_EXIT_USEC);

    job_cgroup_remove(tree, id);
    return is_empty;
}
