#include "agent/paths.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <sys/stat.h>

bool place_find(const struct buffer *roots, const char *path, struct place *place)
{
    auto_free char *copy = must(strdup(path));
    auto_buffer struct buffer plain = {0};

    for (char *rest = copy; rest;) {
        const char *part = strsep(&rest, "/");

        if (path[0] != '/' || strcmp(part, "..") == 0)
            return false;
        if (*part && strcmp(part, ".") != 0)
            buffer_printf(&plain, "/%s", part);
    }

    /* The longest, since the logs are often inside a local directory. */
    const char *text = buffer_text(&plain), *best = NULL;
    STRINGS_FOREACH(root, roots)
        if (strncmp(text, root, strlen(root)) == 0 && strchr("/", text[strlen(root)]) &&
            strlen(root) > strlen(best ?: ""))
            best = root;
    if (!best)
        return false;
    text += strlen(best);
    *place = (struct place){best, must(strdup(text + (*text == '/')))};
    return true;
}

void place_done(struct place *place)
{
    free(take_pointer(&place->below));
}

int refuse_path(struct agent *agent, const char *path)
{
    return refuse(
        agent->err, YARN_BAD_DIRECTORIES,
        "'%s' is not where it must be in the NodeManager's directories; see local-dirs and log-dirs "
        "in allotd's config",
        path);
}

int open_root(const struct agent *agent, const char *root)
{
    struct stat status;

    act_as(&agent->manager);
    auto_close int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return status.st_uid == agent->manager.uid ? take_fd(&fd) : -EPERM;
}

int open_below(int dir_fd, const char *path, mode_t mode)
{
    if (dir_fd < 0)
        return dir_fd;

    auto_free char *copy = must(strdup(path));
    auto_close int fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);
    for (char *rest = copy; fd >= 0 && rest && *rest;) {
        const char *part = strsep(&rest, "/");
        auto_close int parent_fd = fd;

        fd = -1;
        if (mode && mkdirat(parent_fd, part, mode) < 0 && errno != EEXIST)
            return -errno;
        fd = openat(parent_fd, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd < 0 ? -errno : take_fd(&fd);
}

int open_run_directory(const struct agent *agent)
{
    auto_free char *path = must_format("%s" RUN_DIRECTORY_SUFFIX, agent->socket_path);
    struct stat status;

    act_as(NULL);
    mkdir(path, 0711);
    auto_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return status.st_uid == 0 && !(status.st_mode & (S_IWGRP | S_IWOTH)) ? take_fd(&fd) : -EPERM;
}
