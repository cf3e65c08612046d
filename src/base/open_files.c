#include "base/open_files.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <inttypes.h>
#include <limits.h>

static void visit_process(const char *proc_root, uint32_t pid,
                          void (*visit)(const struct open_file *file, void *userdata), void *userdata)
{
    auto_free char *folder_path = must_format("%s/%" PRIu32 "/fd", proc_root, pid);
    auto_closedir DIR *folder = opendir(folder_path);
    const struct dirent *entry;
    char path[PATH_MAX];

    for (int count = 0; folder && count < OPEN_FILES_MAX && (entry = readdir(folder)); count++) {
        ssize_t size =
            entry->d_type == DT_DIR ? 0 : readlinkat(dirfd(folder), entry->d_name, path, sizeof path - 1);

        if (size > 0 && path[0] == '/') {
            path[size] = '\0';
            visit(&(struct open_file){pid, dirfd(folder), entry->d_name, path}, userdata);
        }
    }
}

void open_files_visit(const char *proc_root, void (*visit)(const struct open_file *file, void *userdata),
                      void *userdata)
{
    auto_closedir DIR *proc = opendir(proc_root);

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);

        if (pid > 0)
            visit_process(proc_root, pid, visit, userdata);
    }
}
