#include "daemon/chores.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/bitstreams.h"
#include "daemon/inventory.h"
#include "plugins/reports.h"

#include <inttypes.h>
#include <utlist.h>

static void on_news(const json_t *message, void *userdata)
{
    struct chore *chore = userdata;

    free(chore->progress);
    chore->progress = json_dup_bytes(json_object_get(message, "news"));
}

static void on_done(const json_t *reply, const char *problem, void *userdata)
{
    struct chore *chore = userdata;

    DL_DELETE(chore->daemon->chores, chore);
    worker_free(chore->worker);
    chore->handle(chore, reply, problem);
    free(chore->progress);
    free(chore);
}

static struct chore *begin(struct chore fresh, const struct plugin *plugin, bool opens_plugin)
{
    struct chore *chore = must_calloc(1, sizeof *chore);

    *chore = fresh;
    chore->began_usec = steady_usec();
    chore->worker =
        plugin_new_worker(plugin, opens_plugin, (struct worker_observer){on_news, .userdata = chore});
    DL_APPEND(chore->daemon->chores, chore);
    return chore;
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
    struct chore *chore = begin((struct chore){live->daemon, card, handle, userdata}, plugin, true);
    auto_free char *path = bitstreams_path(live->daemon, live->job.request.bitstream.data);
    json_t *request = chores_card_request("program", live, card);

    json_object_set_new(request, "path", json_bytes(path));
    worker_call(chore->worker, request, plugin->entry->program_timeout_usec, on_done, chore);
}

void chores_clean(const struct live_job *live, const struct plugin *plugin, struct device *device,
                  chore_handler *handle, void *userdata)
{
    struct chore *chore = begin((struct chore){live->daemon, device, handle, userdata}, plugin, false);
    auto_free char *job = must_format("%" PRIu64, live->job.id), *uid = must_format("%u", live->job.uid);
    auto_buffer struct buffer nodes = {0};

    if (!plugin->has_read_image && !plugin->entry->cleanup_keeps_bitstream)
        inventory_forget_bitstream(live->daemon, device);
    strings_join(&device->paths, ",", &nodes);
    worker_call(chore->worker,
                json_pack("{s:s, s:o, s:o, s:[s,o, s,o, s,o, s,s, s,s]}", "method", "run", "argv",
                          json_from_strings(&plugin->entry->cleanup), "directory",
                          json_bytes(plugin->setup.config->directory), "variables", "ALLOT_DEVICE",
                          json_bytes(device->id), "ALLOT_DEVICE_NODES", json_bytes(buffer_text(&nodes)),
                          "ALLOT_DEVICE_PCI", json_bytes(device_attribute(device, "pci") ?: ""),
                          "ALLOT_JOB_ID", job, "ALLOT_JOB_UID", uid),
                plugin->entry->cleanup_timeout_usec, on_done, chore);
}

const struct chore *chores_find(const struct daemon *daemon, const struct device *device)
{
    const struct chore *chore = daemon->chores;

    while (chore && chore->device != device)
        chore = chore->next;
    return chore;
}

void chores_abandon(struct daemon *daemon)
{
    while (daemon->chores)
        worker_lose(daemon->chores->worker, "the daemon is stopping");
}
