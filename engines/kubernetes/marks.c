#include "marks.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/digest.h"
#include "base/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#define MOUNT_POINT_FIELD 5

/* Named after the kubelet, since nodes that run in containers on one machine may have the same ids. */
static char *folder_of(const struct node *node)
{
    return must_format("/.allot-%08x/", (uint32_t)digest_text(1, node->kubelet_directory));
}

char *marks_path(const struct node *node, const char *id)
{
    auto_free char *folder = folder_of(node);
    struct buffer path = {};

    buffer_printf(&path, "%s", folder);
    for (const char *byte = id; *byte; byte++)
        buffer_printf(&path, strchr(byte == id ? "./\\%" : "/\\%", *byte) ? "%%%02X" : "%c", *byte);
    return path.data;
}

static bool append_link(int task_fd, const char *name, struct buffer *text)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(task_fd, name, target, sizeof target);

    if (length > 0)
        buffer_append(text, target, (size_t)length);
    return length > 0;
}

/* In a user namespace of their own anyone can mount a mark, and so would keep a device from every pod. A
 * pod's user namespace need not be root's either, so its cgroup tells. Users can name cgroups only below
 * user@. */
static bool is_in_users_sandbox(int task_fd)
{
    auto_close int fd = openat(task_fd, "ns/user", O_RDONLY | O_CLOEXEC);
    auto_buffer struct buffer cgroups = {};
    uid_t owner = 0;

    if (fd < 0 || ioctl(fd, NS_GET_OWNER_UID, &owner) < 0 || owner == 0 ||
        file_read(task_fd, "cgroup", SIZE_MAX, &cgroups) < 0)
        return false;
    return !strstr(buffer_text(&cgroups), "kubepods") || strstr(buffer_text(&cgroups), "/user@");
}

/* The fifth field. Others, such as the source of a FUSE mount, are any user's to choose. */
static const char *mount_point_in(char *line)
{
    for (int i = 1; i < MOUNT_POINT_FIELD; i++)
        strsep(&line, " ");
    return strsep(&line, " ") ?: "";
}

/* `views` has the mount namespaces and roots that have been read. Returns false if the task has ended. */
static bool read_task(struct marks *marks, int task_fd, struct buffer *views)
{
    auto_buffer struct buffer view = {}, mounts = {};
    bool is_named = append_link(task_fd, "ns/mnt", &view) && append_link(task_fd, "root", &view);

    if (is_named && (strings_contain(views, view.data) || is_in_users_sandbox(task_fd)))
        return true;
    int r = file_read(task_fd, "mountinfo", SIZE_MAX, &mounts);
    if (r < 0) {
        marks->has_failed |= r == -EMFILE || r == -ENFILE || r == -ENOMEM;
        return false;
    }
    if (is_named)
        strings_add(views, view.data);

    auto_free char *folder = folder_of(marks->node);
    for (char *rest = mounts.data; rest;) {
        const char *point = mount_point_in(strsep(&rest, "\n"));

        if (strncmp(point, folder, strlen(folder)) == 0)
            strings_add(&marks->paths, point);
    }
    return true;
}

/* Of /proc, or of a process's threads: the first can end before the others. */
static void read_tasks(struct marks *marks, const char *path, bool are_threads, struct buffer *views)
{
    auto_closedir DIR *tasks = opendir(path);

    marks->has_failed |= !tasks && errno != ENOENT && errno != ESRCH;
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;

        auto_close int fd = openat(dirfd(tasks), entry->d_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        marks->has_failed |= fd < 0 && errno != ENOENT && errno != ESRCH;
        if (fd >= 0 && !read_task(marks, fd, views) && !are_threads) {
            auto_free char *threads = must_format("%s/%s/task", path, entry->d_name);

            read_tasks(marks, threads, true, views);
        }
    }
}

bool marks_on_any(struct marks *marks, const struct buffer *ids)
{
    auto_buffer struct buffer views = {};

    if (!marks->is_known)
        read_tasks(marks, "/proc", false, &views);
    marks->is_known = true;
    STRINGS_FOREACH(id, ids) {
        auto_free char *path = marks_path(marks->node, id);

        if (marks->has_failed || strings_contain(&marks->paths, path))
            return true;
    }
    return false;
}
