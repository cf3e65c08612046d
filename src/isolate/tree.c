#include "isolate/tree.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/socket.h"
#include "isolate/cgroup.h"
#include "isolate/job_cgroup.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#define DESTROY_WAIT_USEC (10 * USEC_PER_SEC)

static const char *const controllers[HIERARCHIES] = {"", "memory", "cpu"};

static bool list_has(const char *list, const char *word)
{
    auto_free char *padded = must_format(",%s,", list), *wanted = must_format(",%s,", word);

    return strstr(padded, wanted) != NULL;
}

/* Lines read "4:cpu,cpuacct:/path"; v2's has no controllers. */
static char *find_membership(const char *memberships, const char *controller)
{
    auto_free char *copy = must(strdup(memberships));

    for (char *rest = copy; rest;) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (line && list_has(names, controller))
            return must(strdup(line));
    }
    return NULL;
}

/* A mount may show only part of its hierarchy, as in a container, so its root is taken off the
 * cgroup's path. */
static char *find_directory(const char *mounts, const char *controller, const char *cgroup, const char *name)
{
    auto_free char *copy = must(strdup(mounts));

    for (char *rest = copy; rest;) {
        const char *line = strsep(&rest, "\n"), *tail = strstr(line, " - ");
        char root[1024], point[1024], type[32], options[1024];

        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) != 2 ||
            sscanf(tail, " - %31s %*s %1023s", type, options) != 2)
            continue;
        if (*controller ? strcmp(type, "cgroup") != 0 || !list_has(options, controller)
                        : strcmp(type, "cgroup2") != 0)
            continue;

        size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
        if (strncmp(cgroup, root, shared) == 0 && (cgroup[shared] == '/' || !cgroup[shared]))
            return must_format("%s%s/%s", point, strcmp(cgroup, "/") == 0 ? "" : cgroup + shared, name);
    }
    return NULL;
}

int tree_locate(struct tree *tree, pid_t pid, const char *name, struct allot_error *err)
{
    auto_buffer struct buffer memberships = {0}, mounts = {0};
    auto_free char *path = must_format("/proc/%d/cgroup", pid);

    int r = file_read(AT_FDCWD, path, SIZE_MAX, &memberships);
    if (r == 0)
        r = file_read(AT_FDCWD, "/proc/self/mountinfo", SIZE_MAX, &mounts);
    if (r < 0)
        return error_set(err, r, "cannot find the cgroups in /proc");

    for (int i = 0; i < HIERARCHIES; i++) {
        auto_free char *cgroup = find_membership(buffer_text(&memberships), controllers[i]);

        free(tree->paths[i]);
        tree->paths[i] = cgroup ? find_directory(buffer_text(&mounts), controllers[i], cgroup, name) : NULL;
    }
    return tree->paths[HIERARCHY_UNIFIED] ? 0 : error_say(err, ENOTSUP, "cgroup v2 is not mounted");
}

static int open_directory(int parent_fd, const char *path)
{
    if (mkdirat(parent_fd, path, 0755) < 0 && errno != EEXIST)
        return -1;
    /* Runtimes in a job read their own limits from here, whatever our umask. */
    fchmodat(parent_fd, path, 0755, 0);
    return openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int prove_filtering(struct tree *tree, struct allot_error *err)
{
    static const char name[] = "probe";
    int tree_fd = tree->fds[HIERARCHY_UNIFIED];
    auto_close int fd = open_directory(tree_fd, name);
    if (fd < 0)
        return error_set(err, errno, "cannot create a cgroup in %s", tree->paths[HIERARCHY_UNIFIED]);

    int r = faccessat(fd, "cgroup.kill", F_OK, 0) < 0
                ? error_say(err, ENOTSUP, "the kernel has no cgroup.kill, which came with Linux 5.14")
                : filter_attach(&tree->filters, fd, &(struct filter_rules){0}, true, err);
    cgroup_remove(tree_fd, name);
    return r;
}

static void enable_controllers(struct tree *tree)
{
    int fd = tree->fds[HIERARCHY_UNIFIED];

    for (int i = HIERARCHY_MEMORY; i < HIERARCHIES; i++) {
        if (tree->paths[i]) {
            tree->fds[i] = open_directory(AT_FDCWD, tree->paths[i]);
            tree->limits[i] = tree->fds[i] >= 0;
        } else if (file_printf(fd, "../cgroup.subtree_control", "+%s", controllers[i]) == -EBUSY) {
            /* The parent has processes. It would still take "+cpu", and then allow only threads below it. */
            return;
        } else {
            tree->limits[i] = file_printf(fd, "cgroup.subtree_control", "+%s", controllers[i]) == 0;
        }
    }
}

int tree_open(struct tree *tree, pid_t keeper, struct allot_error *err)
{
    const char *path = tree->paths[HIERARCHY_UNIFIED];

    close_fds(tree->fds, HIERARCHIES);
    int fd = tree->fds[HIERARCHY_UNIFIED] = open_directory(AT_FDCWD, path);
    if (fd < 0)
        return error_set(err, errno, "cannot create the cgroup %s", path);

    if (keeper > 0) {
        auto_close int helpers_fd = open_directory(fd, TREE_HELPERS);
        int r = helpers_fd < 0 ? -errno : file_printf(helpers_fd, "cgroup.procs", "%d", keeper);
        if (r < 0)
            return error_set(err, r, "cannot use the cgroup %s/" TREE_HELPERS, path);
    }

    int r = prove_filtering(tree, err);
    if (r == 0)
        enable_controllers(tree);
    return r;
}

void tree_close(struct tree *tree)
{
    for (int i = 0; i < HIERARCHIES; i++) {
        free(tree->paths[i]);
        close_fd(&tree->fds[i]);
    }
    filter_cache_clear(&tree->filters);
    *tree = (struct tree)TREE_INIT;
}

void tree_list_jobs(const struct tree *tree, struct buffer *ids)
{
    for (int i = 0; i < HIERARCHIES; i++) {
        auto_closedir DIR *directory = tree->paths[i] ? opendir(tree->paths[i]) : NULL;

        for (const struct dirent *entry; directory && (entry = readdir(directory));)
            if (strncmp(entry->d_name, JOB_CGROUP_PREFIX, strlen(JOB_CGROUP_PREFIX)) == 0) {
                uint64_t id = strtoull(entry->d_name + strlen(JOB_CGROUP_PREFIX), NULL, 10);
                buffer_append(ids, &id, sizeof id);
            }
    }
}

static int open_unified(const struct tree *tree)
{
    const char *path = tree->paths[HIERARCHY_UNIFIED];

    return path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

bool tree_has_running_jobs(const struct tree *tree)
{
    auto_close int fd = open_unified(tree);
    auto_buffer struct buffer ids = {0};

    tree_list_jobs(tree, &ids);
    VECTOR_FOREACH(const uint64_t, id, &ids)
        if (job_cgroup_is_populated(&(struct tree){.fds = {fd, -1, -1}}, *id))
            return true;
    return false;
}

int tree_destroy(const struct tree *tree, struct allot_error *err)
{
    auto_close int fd = open_unified(tree);

    if (fd >= 0) {
        cgroup_signal(fd, SIGKILL);
        cgroup_await_empty(fd, DESTROY_WAIT_USEC);
    }

    for (int i = 0; i < HIERARCHIES; i++) {
        int r = tree->paths[i] ? cgroup_remove(AT_FDCWD, tree->paths[i]) : 0;
        if (r < 0)
            return error_set(err, r, "cannot remove the cgroup %s", tree->paths[i]);
    }
    return 0;
}
