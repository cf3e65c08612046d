/* Deleting and listing what containers have made, with their user's rights. */
#include "agent/notes.h"
#include "agent/paths.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

static bool find_place(const struct agent *agent, const char *path, struct place *place)
{
    /* Neither kind of root may be taken for something inside the other. */
    auto_place struct place local = {0}, log = {0};

    place_find(&agent->local_dirs, path, &local);
    place_find(&agent->log_dirs, path, &log);
    struct place *inner = strlen(local.root ?: "") > strlen(log.root ?: "") ? &local : &log;
    *place = (struct place){inner->root, take_pointer(&inner->below)};
    return place->below && *place->below;
}

static int remove_entry(const struct agent *agent, const FTSENT *entry)
{
    if (entry->fts_info == FTS_D) {
        /* A container may have made it read-only, as Go does its module cache. */
        if ((entry->fts_statp->st_mode & S_IRWXU) != S_IRWXU)
            chmod(entry->fts_accpath, S_IRWXU);
        return 0;
    }

    bool is_directory = entry->fts_info == FTS_DP || entry->fts_info == FTS_DNR;
    int r = unlinkat(AT_FDCWD, entry->fts_accpath, is_directory ? AT_REMOVEDIR : 0);
    /* The user's topmost folders are in the NodeManager's. */
    if (r < 0 && errno == EACCES && is_directory && entry->fts_level == FTS_ROOTLEVEL) {
        act_as(&agent->manager);
        r = rmdir(entry->fts_accpath);
    }
    return r < 0 && errno != ENOENT ? -errno : 0;
}

/* Cuts the last name off the place. Leaves the process acting as the user. */
static int open_parent(const struct agent *agent, struct place *place, char **ret_name)
{
    char *slash = strrchr(place->below, '/');
    auto_close int root_fd = open_root(agent, place->root);

    *ret_name = slash ? slash + 1 : place->below;
    if (slash)
        *slash = '\0';
    act_as(&agent->user);
    return open_below(root_fd, slash ? place->below : "", 0);
}

/* Goes on past what cannot be removed, and returns the first error. */
static int remove_tree(const struct agent *agent, struct place *place)
{
    char *name;
    auto_close int parent_fd = open_parent(agent, place, &name);
    if (parent_fd < 0)
        return parent_fd == -ENOENT ? 0 : parent_fd;

    FTS *tree =
        fchdir(parent_fd) < 0 ? NULL : fts_open((char *[]){name, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    if (!tree)
        return -errno;
    int r = 0;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        int removed = remove_entry(agent, entry);
        r = r ?: removed;
    }
    r = r ?: -errno;
    fts_close(tree);
    return r;
}

int files_delete(struct agent *agent)
{
    STRINGS_FOREACH(path, &agent->call.paths) {
        auto_place struct place place = {0};

        if (!find_place(agent, path, &place))
            return refuse_path(agent, path);
    }
    STRINGS_FOREACH(path, &agent->call.paths) {
        auto_place struct place place = {0};

        find_place(agent, path, &place);
        /* One that never came to its launch has left a note, even if its user is refused. */
        if (is_container_id(basename(place.below)))
            notes_drop_unused(agent, basename(place.below));
    }

    int status = account_find_user(agent);
    if (status != 0)
        return status;
    STRINGS_FOREACH(path, &agent->call.paths) {
        auto_place struct place place = {0};

        find_place(agent, path, &place);
        int r = remove_tree(agent, &place);
        if (r < 0)
            status = fail(agent->err, YARN_FAILED, r, "cannot delete all of %s", path);
    }
    return status;
}

int files_list(struct agent *agent)
{
    const char *path = buffer_text(&agent->call.paths);
    auto_place struct place place = {0};

    if (!find_place(agent, path, &place))
        return refuse_path(agent, path);

    char *name;
    auto_close int parent_fd = open_parent(agent, &place, &name);
    if (parent_fd < 0)
        return fail(agent->err, YARN_FAILED, parent_fd, "cannot list %s", path);

    /* A link is listed as a file is, since it may lead out of the NodeManager's directories. */
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_closedir DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory && errno == ENOTDIR)
        buffer_printf(&agent->output, "%s\n", path);
    else if (!directory)
        return fail(agent->err, YARN_FAILED, errno, "cannot list %s", path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            buffer_printf(&agent->output, "%s\n", entry->d_name);
    return 0;
}
