#include "plugin-host/lookout.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/open_files.h"
#include "plugin-host/collect.h"
#include "plugin-host/host.h"
#include "plugin-host/lineage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define DEVICE_FOLDER "/dev/"
#define PROCESSES_PER_DEVICE_MAX 1024

struct watch {
    int descriptor;
    size_t position;
};

/* A device's node that exists here. */
struct node {
    size_t position;
    bool is_shared;
    char *path; /* with no link in it */
    struct stat status;
};

struct opening {
    uint32_t pid;
    size_t position;
    bool is_shared;
};

struct search {
    struct landmarks landmarks;
    struct buffer nodes, openings;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ranges_contain(const json_t *ranges, const struct stat *status)
{
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *range = json_array_get(ranges, i);

        if (json_integer_value(json_array_get(range, 0)) == (S_ISBLK(status->st_mode) ? 'b' : 'c') &&
            json_integer_value(json_array_get(range, 1)) == major(status->st_rdev) &&
            json_integer_value(json_array_get(range, 2)) == minor(status->st_rdev))
            return true;
    }
    return false;
}

static bool is_memory_device(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && major(status->st_rdev) == MEM_MAJOR;
}

/* Each container numbers its own terminals, and a stand-in may borrow the numbers of /dev/null. */
static bool has_common_numbers(const struct stat *status)
{
    return is_memory_device(status) ||
           (S_ISCHR(status->st_mode) && major(status->st_rdev) == UNIX98_PTY_SLAVE_MAJOR);
}

static void add_node(struct node_watches *lookout, struct search *search, const json_t *device,
                     size_t position, const char *written)
{
    auto_free char *path = realpath(written, NULL);
    struct node node = {position};

    if (!path || stat(path, &node.status) < 0 || !node.status.st_rdev)
        return;
    /* Everything has /dev/null open, and nothing is kept from anyone by that. */
    if (is_memory_device(&node.status) && strrchr(path, '/') == path + strlen("/dev") &&
        starts_with(path, DEVICE_FOLDER))
        return;

    struct watch watch = {inotify_add_watch(lookout->inotify_fd, path, IN_OPEN | IN_CLOSE | IN_ONESHOT),
                          position};
    buffer_append(&lookout->watches, &watch, sizeof watch);
    node.is_shared = !ranges_contain(json_object_get(device, "nodes"), &node.status);
    node.path = take_pointer(&path);
    buffer_append(&search->nodes, &node, sizeof node);
}

/* Only such files are asked about, since any other could be on a file system that hangs. A container has
 * nodes of its own, under /dev. */
static bool may_be_a_node(const struct search *search, const char *path)
{
    if (starts_with(path, DEVICE_FOLDER))
        return true;
    VECTOR_FOREACH(const struct node, node, &search->nodes)
        if (strcmp(path, node->path) == 0)
            return true;
    return false;
}

static bool is_node(const struct node *node, const struct statx *file)
{
    const struct stat *status = &node->status;

    return (file->stx_mode & S_IFMT) == (status->st_mode & S_IFMT) &&
           makedev(file->stx_rdev_major, file->stx_rdev_minor) == status->st_rdev &&
           (!has_common_numbers(status) ||
            (makedev(file->stx_dev_major, file->stx_dev_minor) == status->st_dev &&
             file->stx_ino == status->st_ino));
}

static void note_opening(const struct open_file *file, void *userdata)
{
    struct search *search = userdata;
    struct statx status;

    if (!may_be_a_node(search, file->path) ||
        statx(file->folder_fd, file->number, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) < 0)
        return;
    VECTOR_FOREACH(const struct node, node, &search->nodes)
        if (is_node(node, &status))
            buffer_append(&search->openings, &(struct opening){file->pid, node->position, node->is_shared},
                          sizeof(struct opening));
}

/* Drivers have given pids that were scrambled, or of another namespace. A real user has a node open. */
static bool is_doubtful(const struct search *search, size_t position, uint32_t pid)
{
    auto_free char *link = must_format("/proc/%" PRIu32 "/exe", pid);
    bool has_nodes = false;
    char unused;

    VECTOR_FOREACH(const struct opening, opening, &search->openings)
        if (opening->position == position && opening->pid == pid)
            return false;
    VECTOR_FOREACH(const struct node, node, &search->nodes)
        has_nodes |= node->position == position;
    /* The same right is needed for that link as for its descriptors. */
    return has_nodes && readlink(link, &unused, 1) > 0;
}

static json_t *find_or_trace(const struct search *search, json_t *processes, uint32_t pid)
{
    size_t count = json_array_size(processes);

    for (size_t i = count; i-- > 0;)
        if (json_number_at(json_array_get(processes, i), "pid") == pid)
            return json_array_get(processes, i);

    json_t *process = count < PROCESSES_PER_DEVICE_MAX ? lineage_trace(&search->landmarks, pid) : NULL;
    if (process)
        json_array_append_new(processes, process);
    return process;
}

static json_t *view_processes(const struct search *search, size_t position, const json_t *users)
{
    json_t *processes = json_array();

    for (size_t i = 0; i < json_array_size(users); i++) {
        uint32_t pid = (uint32_t)json_integer_value(json_array_get(users, i));
        json_t *process = pid > 1 ? find_or_trace(search, processes, pid) : NULL;

        json_object_set_new(process, "named", json_true());
        json_object_set_new(process, "doubtful", json_boolean(is_doubtful(search, position, pid)));
    }
    VECTOR_FOREACH(const struct opening, opening, &search->openings) {
        json_t *process =
            opening->position == position ? find_or_trace(search, processes, opening->pid) : NULL;

        if (process && !opening->is_shared)
            json_object_set_new(process, "open",
                                json_integer((json_int_t)json_number_at(process, "open") + 1));
    }
    return processes;
}

int lookout_look(struct node_watches *lookout, const json_t *request, json_t *reply)
{
    auto_free char *state_directory = json_dup_bytes(json_object_get(request, "state_dir"));
    struct search search = {{state_directory ?: "", json_text_at(request, "instance")}};
    const json_t *devices = json_object_get(request, "devices");
    uint64_t start_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID);

    /* Without it, the daemon's regular looks are all that there is. */
    if (lookout->inotify_fd < 0)
        lookout->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    /* Watched before the search, so that nothing falls between the two. */
    buffer_clear(&lookout->watches);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        auto_buffer struct buffer paths = {0};

        json_to_strings(json_object_get(json_array_get(devices, i), "paths"), &paths);
        STRINGS_FOREACH(path, &paths)
            add_node(lookout, &search, json_array_get(devices, i), i, path);
    }
    if (search.nodes.size > 0)
        open_files_visit("/proc", note_opening, &search);

    json_t *found = collect_array(reply, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        json_array_append_new(
            found, view_processes(&search, i, json_object_get(json_array_get(devices, i), "users")));
    json_object_set_new(reply, "cpu_usec",
                        json_integer((json_int_t)(clock_usec(CLOCK_THREAD_CPUTIME_ID) - start_usec)));

    VECTOR_FOREACH(struct node, node, &search.nodes)
        free(node->path);
    buffer_clear(&search.nodes);
    buffer_clear(&search.openings);
    return 0;
}

static void send_news(const struct node_watches *lookout)
{
    /* The watch of a file, unlike a folder's, gives no name after the event. */
    struct inotify_event event;

    while (read(lookout->inotify_fd, &event, sizeof event) == sizeof event)
        VECTOR_FOREACH(const struct watch, watch, &lookout->watches)
            if (watch->descriptor == event.wd && (event.mask & (IN_OPEN | IN_CLOSE)))
                host_send(json_pack("{s:b, s:I}", "news", true, "stirred", (json_int_t)watch->position));
}

void lookout_await_request(struct node_watches *lookout, int request_fd)
{
    struct pollfd fds[] = {{request_fd, POLLIN}, {lookout->inotify_fd, POLLIN}};

    while (lookout->inotify_fd >= 0 && poll(fds, ELEMENTS(fds), -1) > 0 && !fds[0].revents)
        send_news(lookout);
}
