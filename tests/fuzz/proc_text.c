/* The readers of other processes' files in /proc, which here get the input and never the real ones. */
#include "base/digest.h"
#include "base/file.h"
#include "fuzz.h"
#include "internals.h"

#include <unistd.h>

static struct buffer input;

/* An input is a status or a list of mounts; then after a NUL its cgroups; and after another its arguments. */
static int read_from_input(const char *path, struct buffer *content)
{
    const char *start = input.data, *end = input.data + input.size;
    int n_skipped = strstr(path, "cmdline") ? 2 : strstr(path, "cgroup") != nullptr;

    for (int i = 0; i < n_skipped && start < end; i++)
        start += strlen(start) + 1;
    if (start >= end)
        return -ENOENT;
    buffer_append(content, start, n_skipped == 2 ? (size_t)(end - start) : strlen(start));
    return 0;
}

#define file_read(dir_fd, path, max_bytes, content) read_from_input(path, content)
/* So that an input fares the same in every run. */
#define geteuid() 0
#define getppid() 2
#define digest_text(...) 0
#include "isolate/container.c"   // NOLINT(bugprone-suspicious-include): to check a process and not move it
#include "marks.c"               // NOLINT(bugprone-suspicious-include): to give it the input
#include "plugin-host/lineage.c" // NOLINT(bugprone-suspicious-include): likewise

void read_lineage(const char *text, size_t size)
{
    input = (struct buffer){(char *)text, size};
    auto_json json_t *view = lineage_trace(&(struct landmarks){"/state", "allot"}, 7);

    if (view)
        assert(json_array_size(json_object_get(view, "line")) > 0 && json_number_at(view, "pid") == 7);
}

void read_container_status(const char *text, size_t size)
{
    struct allot_error err;

    input = (struct buffer){(char *)text, size};
    if (succeeds(check_process(7, 1000, &err), &err))
        assert(strstr(text, "Uid:\t1000\t1000\t1000\t1000\n") && strstr(text, "Threads:\t1\n"));
}

void read_mounts(const char *text, size_t size)
{
    auto_buffer struct buffer views = {};
    struct marks marks = {&(struct node){}};
    auto_free char *folder = folder_of(marks.node), *path = marks_path(marks.node, text);

    input = (struct buffer){(char *)text, size};
    read_task(&marks, -1, &views);
    STRINGS_FOREACH(point, &marks.paths)
        assert(strstr(text, point) > text && !strpbrk(point, " \n"));
    buffer_clear(&marks.paths);

    /* As a device's id, it stays within the folder. */
    assert(path[strlen(folder)] != '.' && !strchr(path + strlen(folder), '/'));
}
