#include "plugin-host/lineage.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "isolate/job_cgroup.h"

#include <fcntl.h>
#include <inttypes.h>

#define GENERATIONS_MAX 256
#define ATTEMPTS 3
#define PROCESS_NAME_SIZE 16

struct process {
    uint32_t pid, parent, session, uid;
    bool has_memory; /* unlike a zombie or a kernel thread */
    char name[PROCESS_NAME_SIZE];
};

static int read_file(uint32_t pid, const char *name, struct buffer *content)
{
    auto_free char *path = must_format("/proc/%" PRIu32 "/%s", pid, name);

    return file_read(AT_FDCWD, path, SIZE_MAX, content);
}

static uint32_t number_at(const char *status, const char *key)
{
    return (uint32_t)strtoul(text_field(status, key) ?: "", NULL, 10);
}

static bool process_read(uint32_t pid, struct process *ret_process)
{
    auto_buffer struct buffer content = {0};
    if (read_file(pid, "status", &content) < 0)
        return false;

    const char *status = buffer_text(&content), *name = text_field(status, "Name:\t") ?: "";
    *ret_process =
        (struct process){number_at(status, "Tgid:"), number_at(status, "PPid:"), number_at(status, "NSsid:"),
                         number_at(status, "Uid:"), text_field(status, "VmSize:") != NULL};
    snprintf(ret_process->name, PROCESS_NAME_SIZE, "%.*s", (int)strcspn(name, "\n"), name);
    return true;
}

/* A shim's argument is its place in the state folder. Only a shim's is read, because that waits on the
 * process's memory. */
static char *shim_name(const struct landmarks *landmarks, const struct process *process)
{
    auto_buffer struct buffer argv = {0};
    if (process->uid != geteuid() || strcmp(process->name, basename(SHIM_PROGRAM)) != 0)
        return NULL;

    auto_free char *folder = must_format("%s/", landmarks->state_directory);
    read_file(process->pid, "cmdline", &argv);
    STRINGS_FOREACH(word, &argv)
        if (word != argv.data && strncmp(word, folder, strlen(folder)) == 0)
            return must(strdup(basename(word)));
    return NULL;
}

/* Chores have their cgroups beside the jobs'. */
static void read_cgroup(const struct landmarks *landmarks, uint32_t pid, json_t *view)
{
    auto_free char *marker = must_format("/%s/", landmarks->cgroup);
    auto_buffer struct buffer cgroups = {0};

    if (!landmarks->cgroup[0] || read_file(pid, "cgroup", &cgroups) < 0)
        return;

    const char *found = strstr(buffer_text(&cgroups), marker);
    json_object_set_new(view, "is_allots", json_boolean(found));
    found = found ? found + strlen(marker) : "";
    if (strncmp(found, JOB_CGROUP_PREFIX, strlen(JOB_CGROUP_PREFIX)) == 0)
        json_object_set_new(view, "job", json_integer(strtoll(found + strlen(JOB_CGROUP_PREFIX), NULL, 10)));
}

/* Returns false if an ancestor ended meanwhile, so that the line is not whole. */
static bool climb(const struct landmarks *landmarks, struct process process, json_t *view)
{
    uint32_t daemon = (uint32_t)getppid();
    json_t *line = json_array();
    struct process leader;

    json_object_set_new(view, "line", line);
    /* Each host leads a session, in which a tool's orphans stay. */
    bool is_allots = process_read(process.session, &leader) && leader.parent == daemon;
    bool is_whole = true;

    for (int generation = 0; is_whole && generation < GENERATIONS_MAX; generation++) {
        auto_free char *shim = shim_name(landmarks, &process);

        json_array_append_new(line, json_integer(process.pid));
        is_allots |= shim || process.pid == daemon;
        if (shim)
            json_object_set_new(view, "shim", json_bytes(shim));
        if (process.parent == 0)
            break;
        is_whole = process_read(process.parent, &process);
    }
    if (is_allots)
        json_object_set_new(view, "is_allots", json_true());
    return is_whole;
}

json_t *lineage_trace(const struct landmarks *landmarks, uint32_t pid)
{
    for (int attempt = 1;; attempt++) {
        struct process process;
        /* /proc answers for a thread's number too. */
        if (!process_read(pid, &process) || process.pid != pid || !process.has_memory)
            return NULL;

        json_t *view = must(json_pack("{s:I, s:I, s:o}", "pid", (json_int_t)pid, "uid",
                                      (json_int_t)process.uid, "name", json_bytes(process.name)));
        read_cgroup(landmarks, pid, view);
        if (climb(landmarks, process, view) || attempt == ATTEMPTS)
            return view;
        json_decref(view);
    }
}
