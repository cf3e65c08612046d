#include "daemon/chores.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/bitstreams.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "isolate/cgroup.h"
#include "loop/events.h"
#include "plugins/reports.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <utlist.h>

#define CGROUP_PREFIX "tool-"
#define LEFTOVER_EXIT_USEC (10 * USEC_PER_SEC)

static void on_news(const json_t *message, void *userdata)
{
    struct chore *chore = userdata;

    free(chore->progress);
    chore->progress = json_dup_bytes(json_object_get(message, "news"));
}

static void finish(struct chore *chore, const json_t *reply, const char *problem)
{
    DL_DELETE(chore->daemon->chores, chore);
    source_clear(&chore->emptying);
    /* A server that a tool leaves for the next, such as jtagd, stays; its cgroup goes with a later sweep. */
    if (chore->cgroup)
        cgroup_remove(AT_FDCWD, chore->cgroup);
    chore->handle(chore, reply, problem);
    free(chore->cgroup);
    free(chore->problem);
    free(chore->progress);
    free(chore);
}

static int on_cgroup_change(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct chore *chore = userdata;

    if (!cgroup_is_populated(fd))
        finish(chore, NULL, chore->problem);
    return 0;
}

/* One that was cut short keeps its device until nothing that it started can still write to that. */
static void on_done(const json_t *reply, const char *problem, void *userdata)
{
    struct chore *chore = userdata;
    auto_close int fd =
        !reply && chore->cgroup ? open(chore->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    auto_close int events_fd = fd < 0 ? -1 : cgroup_open_events(fd);

    worker_free(take_pointer(&chore->worker));
    if (events_fd >= 0)
        cgroup_signal(fd, SIGKILL);
    if (events_fd >= 0 && cgroup_is_populated(events_fd) && !chore->daemon->stopping) {
        text_assign(&chore->problem, problem);
        watch_set(chore->daemon->event, &chore->emptying, take_fd(&events_fd), EPOLLPRI, true,
                  on_cgroup_change, chore);
    } else {
        finish(chore, reply, problem);
    }
}

/* Takes `request`. */
static void begin(struct chore fresh, const struct live_job *live, const struct plugin *plugin,
                  json_t *request, uint64_t timeout_usec)
{
    struct chore *chore = must_calloc(1, sizeof *chore);
    struct daemon *daemon = live->daemon;

    *chore = fresh;
    chore->began_usec = steady_usec();
    if (daemon->enforced) {
        chore->cgroup =
            must_format("%s/" CGROUP_PREFIX "%" PRIu64 "-%" PRIu64, daemon->tree.paths[HIERARCHY_UNIFIED],
                        live->job.id, ++daemon->n_chores_begun);
        mkdir(chore->cgroup, 0755);
        json_object_set_new(request, "cgroup", json_bytes(chore->cgroup));
    }
    chore->worker = plugin_new_worker(plugin, strcmp(json_text_at(request, "method"), "run") != 0,
                                      (struct worker_observer){on_news, .userdata = chore});
    DL_APPEND(daemon->chores, chore);
    worker_call(chore->worker, request, timeout_usec, on_done, chore);
}

json_t *chores_card_request(const char *method, const struct live_job *live, const struct device *card)
{
    json_t *request = reports_grant_request(method, &live->daemon->machine,
                                            &(struct buffer){card->id, strlen(card->id) + 1});

    json_object_set_new(request, "job", json_integer((json_int_t)live->job.id));
    json_object_set_new(request, "uid", json_integer(live->job.uid));
    return request;
}

void chores_program(const struct live_job *live, const struct plugin *plugin, struct device *card,
                    chore_handler *handle, void *userdata)
{
    auto_free char *path = bitstreams_path(live->daemon, live->job.request.bitstream.data);
    json_t *request = chores_card_request("program", live, card);

    json_object_set_new(request, "path", json_bytes(path));
    begin((struct chore){live->daemon, card, handle, userdata}, live, plugin, request,
          plugin->entry->program_timeout_usec);
}

void chores_clean(const struct live_job *live, const struct plugin *plugin, struct device *device,
                  chore_handler *handle, void *userdata)
{
    auto_free char *job = must_format("%" PRIu64, live->job.id), *uid = must_format("%u", live->job.uid);
    auto_buffer struct buffer nodes = {0};

    if (!plugin->has_read_image && !plugin->entry->cleanup_keeps_bitstream)
        inventory_forget_bitstream(live->daemon, device);
    strings_join(&device->paths, ",", &nodes);
    begin((struct chore){live->daemon, device, handle, userdata}, live, plugin,
          json_pack("{s:s, s:o, s:o, s:[s,o, s,o, s,o, s,s, s,s]}", "method", "run", "argv",
                    json_from_strings(&plugin->entry->cleanup), "directory",
                    json_bytes(plugin->setup.config->directory), "variables", "ALLOT_DEVICE",
                    json_bytes(device->id), "ALLOT_DEVICE_NODES", json_bytes(buffer_text(&nodes)),
                    "ALLOT_DEVICE_PCI", json_bytes(device_attribute(device, "pci") ?: ""), "ALLOT_JOB_ID",
                    job, "ALLOT_JOB_UID", uid),
          plugin->entry->cleanup_timeout_usec);
}

const struct chore *chores_find(const struct daemon *daemon, const struct device *device)
{
    const struct chore *chore = daemon->chores;

    while (chore && chore->device != device)
        chore = chore->next;
    return chore;
}

void chores_sweep(const struct daemon *daemon)
{
    if (!daemon->enforced)
        return;

    auto_closedir DIR *tree = opendir(daemon->tree.paths[HIERARCHY_UNIFIED]);
    for (const struct dirent *entry; tree && (entry = readdir(tree));) {
        if (strncmp(entry->d_name, CGROUP_PREFIX, strlen(CGROUP_PREFIX)) != 0)
            continue;

        const struct live_job *live =
            jobs_find(daemon, strtoull(entry->d_name + strlen(CGROUP_PREFIX), NULL, 10));
        auto_close int fd = openat(dirfd(tree), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && live && live->job.state != ALLOT_RUNNING) {
            cgroup_signal(fd, SIGKILL);
            cgroup_await_empty(fd, LEFTOVER_EXIT_USEC);
        }
        cgroup_remove(dirfd(tree), entry->d_name);
    }
}

void chores_abandon(struct daemon *daemon)
{
    while (daemon->chores)
        if (daemon->chores->worker)
            worker_lose(daemon->chores->worker, "the daemon is stopping");
        else
            finish(daemon->chores, NULL, daemon->chores->problem);
}
