/* Every process's descriptors, by what /proc calls them. That asks nothing of the files' own file systems, so
 * one that hangs does no harm. */
#pragma once

#include <stdint.h>

/* Of each process, lowest first. A server with a million sockets must not set the cost. */
#define OPEN_FILES_MAX 4096

struct open_file {
    uint32_t pid;
    int folder_fd;      /* PROC/PID/fd */
    const char *number; /* the link's name in that */
    const char *path;   /* as the process's own mounts name it */
};

/* Leaves out sockets and pipes, and the processes that the caller may not inspect. */
void open_files_visit(const char *proc_root, void (*visit)(const struct open_file *file, void *userdata),
                      void *userdata);
