#include "shim/descendants.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <fcntl.h>
#include <signal.h>

struct process {
    pid_t pid;
    pid_t parent;
};

static void list_processes(struct buffer *processes)
{
    auto_closedir DIR *proc = opendir("/proc");

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        auto_buffer struct buffer status = {0};
        struct process process = {(pid_t)strtol(entry->d_name, NULL, 10)};
        char path[32];

        snprintf(path, sizeof path, "%d/status", process.pid);
        if (process.pid <= 0 || file_read(dirfd(proc), path, SIZE_MAX, &status) < 0)
            continue;
        process.parent = (pid_t)strtol(text_field(buffer_text(&status), "PPid:") ?: "", NULL, 10);
        buffer_append(processes, &process, sizeof process);
    }
}

void signal_descendants(int number, const pid_t *spared, size_t n_spared)
{
    auto_buffer struct buffer processes = {0}, family = {0};

    list_processes(&processes);
    VECTOR_FOREACH(struct process, process, &processes)
        for (size_t i = 0; i < n_spared; i++)
            if (process->pid == spared[i])
                process->parent = -1;

    buffer_append(&family, &(pid_t){getpid()}, sizeof(pid_t));
    for (size_t i = 0; i < family.size / sizeof(pid_t); i++)
        VECTOR_FOREACH(struct process, process, &processes)
            if (process->parent == ((pid_t *)(void *)family.data)[i]) {
                process->parent = -1;
                kill(process->pid, number);
                buffer_append(&family, &process->pid, sizeof(pid_t));
            }
}
