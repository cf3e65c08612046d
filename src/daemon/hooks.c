#include "daemon/hooks.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/chores.h"
#include "daemon/health.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "daemon/lookout.h"
#include "daemon/pools.h"
#include "daemon/shares.h"
#include "ledger/ledger.h"
#include "plugins/plugin.h"
#include "plugins/reports.h"

struct hook_run {
    struct live_job *live;
    struct hook_result result;
    size_t pending;
    hook_handler *handle;
    void *userdata;
};

/* One plugin's part of a run. */
struct hook_part {
    struct hook_run *run;
    struct plugin *plugin;
    struct buffer ids;
    struct buffer exchangeable; /* those of them that were not asked for by name */
    size_t n_cleaning;
    bool is_second_try;
};

static struct hook_run *begin_run(struct live_job *live, hook_handler *handle, void *userdata)
{
    struct hook_run *run = must_calloc(1, sizeof *run);

    *run = (struct hook_run){live, .pending = 1, .handle = handle, .userdata = userdata};
    live->hooks_running++;
    return run;
}

static void leave_run(struct hook_run *run)
{
    if (--run->pending > 0)
        return;

    run->live->hooks_running--;
    run->handle(run->live, &run->result, run->userdata);
    buffer_clear(&run->result.ids);
    buffer_clear(&run->result.environment);
    buffer_clear(&run->result.nodes);
    free(run->result.problem);
    free(run);
}

/* NULL if none of the devices is the plugin's. A NULL plugin stands for those that the config no
 * longer has. */
static struct hook_part *begin_part(struct hook_run *run, struct plugin *plugin, const struct buffer *ids)
{
    const struct daemon *daemon = run->live->daemon;
    struct buffer own = {0};

    STRINGS_FOREACH(id, ids)
        if (inventory_plugin_of(daemon, machine_device(&daemon->machine, id)) == plugin)
            strings_add(&own, id);
    if (own.size == 0)
        return NULL;

    struct hook_part *part = must_calloc(1, sizeof *part);
    *part = (struct hook_part){run, plugin, own};
    run->pending++;
    return part;
}

static void end_part(struct hook_part *part)
{
    struct hook_run *run = part->run;

    buffer_append(&run->result.ids, part->ids.data, part->ids.size);
    buffer_clear(&part->ids);
    buffer_clear(&part->exchangeable);
    free(part);
    leave_run(run);
}

static void call_plugin(struct hook_part *part, const char *method, const struct buffer *ids, size_t count,
                        worker_reply_handler *handle)
{
    const struct job *job = &part->run->live->job;

    const struct daemon *daemon = part->run->live->daemon;
    auto_json json_t *details =
        json_pack("{s:I, s:I, s:I, s:b, s:b}", "job", (json_int_t)job->id, "uid", (json_int_t)job->uid,
                  "count", (json_int_t)count, "confined", daemon->enforced && job->kind != JOB_LEASE,
                  "spread", job->request.spread);
    json_t *request = reports_grant_request(method, &daemon->machine, ids);

    json_object_update(request, details);
    plugin_call(part->plugin, request, handle, part);
}

static void on_probed(const json_t *reply, const char *problem, void *part)
{
    end_part(part);
}

/* Its own, and those of the same plugin that a running job has already, in discovery order. */
static void list_all_devices(const struct hook_part *part, struct buffer *ids)
{
    const struct live_job *live = part->run->live;

    MACHINE_FOREACH_DEVICE(device, &live->daemon->machine)
        if (strings_contain(&part->ids, device->id) ||
            (strings_contain(&live->job.devices, device->id) &&
             inventory_plugin_of(live->daemon, device) == part->plugin))
            strings_add(ids, device->id);
}

static bool adds_to_earlier_devices(const struct hook_part *part)
{
    const struct live_job *live = part->run->live;

    STRINGS_FOREACH(id, &live->job.devices) {
        const struct device *device = machine_device(&live->daemon->machine, id);

        if (device && inventory_plugin_of(live->daemon, device) == part->plugin)
            return true;
    }
    return false;
}

static void on_allocated(const json_t *reply, const char *problem, void *userdata)
{
    struct hook_part *part = userdata;
    struct hook_result *result = &part->run->result;

    /* Variables that named only the new devices would hide the others. */
    if (part->plugin->allocates_all || !adds_to_earlier_devices(part))
        json_to_strings(json_object_get(reply, "environment"), &result->environment);
    reports_read_ranges(json_object_get(reply, "nodes"), &result->nodes);
    if (problem && !result->problem)
        result->problem = must_format("plugin %s: %s", part->plugin->entry->key, problem);
    /* If a device is to blame, the plugin will say so now, before the job's next try. */
    if (problem && part->plugin->state == PLUGIN_READY)
        plugin_await_probe(part->plugin, on_probed, part);
    else
        end_part(part);
}

static void allocate_part(struct hook_part *part)
{
    auto_buffer struct buffer all = {0};

    if (part->plugin->allocates_all && adds_to_earlier_devices(part))
        list_all_devices(part, &all);

    /* A plugin that has gone down since the devices were chosen cannot vouch for them. */
    if (part->plugin->state != PLUGIN_READY)
        on_allocated(NULL, part->plugin->problem ?: "it is not ready", part);
    else if (part->plugin->has_allocated)
        call_plugin(part, "allocated", all.size > 0 ? &all : &part->ids, 0, on_allocated);
    else
        end_part(part);
}

static bool is_candidate(const struct hook_part *part, const struct device *device)
{
    const struct daemon *daemon = part->run->live->daemon;

    return device && inventory_plugin_of(daemon, device) == part->plugin &&
           (strings_contain(&part->exchangeable, device->id) ||
            (device_is_free(device) &&
             scheduler_may_substitute(daemon->scheduler, &part->run->live->job, device,
                                      machine_device(&daemon->machine, part->ids.data))));
}

static void on_chosen(const json_t *reply, const char *problem, void *userdata)
{
    struct hook_part *part = userdata;
    struct live_job *live = part->run->live;
    struct machine *machine = &live->daemon->machine;
    auto_buffer struct buffer answer = {0}, chosen = {0};

    /* Checked now, not when it was asked, because other jobs may have started since. */
    json_to_strings(json_object_get(reply, "ids"), &answer);
    STRINGS_FOREACH(id, &answer)
        if (is_candidate(part, machine_device(machine, id)) && !strings_contain(&chosen, id))
            strings_add(&chosen, id);

    if (strings_count(&chosen) == strings_count(&part->exchangeable)) {
        struct buffer ids = {0};

        MACHINE_FOREACH_DEVICE(device, machine)
            if (strings_contain(&chosen, device->id) || (strings_contain(&part->ids, device->id) &&
                                                         !strings_contain(&part->exchangeable, device->id)))
                strings_add(&ids, device->id);
        ledger_give_back(machine, &live->job, &part->exchangeable);
        ledger_take(machine, &live->job, &chosen);
        buffer_clear(&part->ids);
        part->ids = ids;
        live->daemon->should_schedule = true;
        /* The store may have the old list, whose devices can now go to others. */
        jobs_touch(live);
    }
    allocate_part(part);
}

static void choose_part(struct hook_part *part, const struct buffer *pins)
{
    auto_buffer struct buffer candidates = {0};

    STRINGS_FOREACH(id, &part->ids)
        if (!strings_contain(pins, id))
            strings_add(&part->exchangeable, id);
    MACHINE_FOREACH_DEVICE(device, &part->run->live->daemon->machine)
        if (is_candidate(part, device))
            strings_add(&candidates, device->id);

    size_t count = strings_count(&part->exchangeable);
    if (count > 0 && strings_count(&candidates) > count)
        call_plugin(part, "choose", &candidates, count, on_chosen);
    else
        allocate_part(part);
}

void hooks_allocate(struct live_job *live, const struct buffer *ids, const struct buffer *pins,
                    hook_handler *handle, void *userdata)
{
    struct hook_run *run = begin_run(live, handle, userdata);

    for (size_t i = 0; i < live->daemon->n_plugins; i++) {
        struct hook_part *part = begin_part(run, live->daemon->plugins[i], ids);

        /* It knows nothing of what the cards hold, nor of who shares them. */
        if (part && part->plugin->has_choose && live->job.request.bitstream.size == 0 &&
            !shares_of_job(&live->daemon->machine, &live->job))
            choose_part(part, pins);
        else if (part)
            allocate_part(part);
    }
    leave_run(run);
}

static void drain_unclean(struct daemon *daemon, const char *id, const char *problem)
{
    struct device *device = machine_device(&daemon->machine, id);
    auto_free char *reason = must_format("it could not be cleaned up: %s", problem);

    if (daemon->stopping || device->is_fenced)
        return;
    log_line("device %s is drained: %s", device->name, reason);
    health_set_drain(daemon, device, reason);
}

static void give_back(struct hook_part *part)
{
    struct live_job *live = part->run->live;
    struct daemon *daemon = live->daemon;
    bool any_obsolete = false;

    STRINGS_FOREACH(id, &part->ids)
        any_obsolete |= machine_device(&daemon->machine, id)->obsolete;
    lookout_note_release(daemon, &part->ids);
    ledger_give_back(&daemon->machine, &live->job, &part->ids);
    STRINGS_FOREACH(id, &part->ids)
        if (!machine_device(&daemon->machine, id)->holder)
            pools_on_given_back(daemon, machine_device(&daemon->machine, id));
    jobs_touch(live);
    daemon->should_schedule = true;
    if (any_obsolete && !daemon->stopping)
        inventory_settle(daemon);
    end_part(part);
}

static void on_cleaned(const struct chore *chore, const json_t *reply, const char *problem)
{
    struct hook_part *part = chore->userdata;

    if (problem)
        drain_unclean(part->run->live->daemon, chore->device->id, problem);
    if (--part->n_cleaning == 0)
        give_back(part);
}

static void on_released(const json_t *reply, const char *problem, void *userdata)
{
    struct hook_part *part = userdata;
    struct live_job *live = part->run->live;
    struct daemon *daemon = live->daemon;
    bool cleans = part->plugin && part->plugin->entry->cleanup.size > 0 &&
                  (!live->left_no_trace || shares_of_job(&daemon->machine, &live->job)) && !daemon->stopping;

    /* The host may have been lost to a health check, before it ever saw this call. */
    if (problem && !reply && !part->is_second_try && !daemon->stopping) {
        part->is_second_try = true;
        call_plugin(part, "released", &part->ids, 0, on_released);
        return;
    }

    /* A shared device is cleaned after the last of its holders, whoever that has turned out to be. */
    ledger_begin_release(&daemon->machine, &part->ids);
    STRINGS_FOREACH(id, &part->ids) {
        struct device *device = machine_device(&daemon->machine, id);

        if (problem)
            drain_unclean(daemon, id, problem);
        if (cleans && device->releasing) {
            chores_clean(live, part->plugin, device, on_cleaned, part);
            part->n_cleaning++;
        }
    }
    if (part->n_cleaning == 0)
        give_back(part);
}

static void on_all_released(struct live_job *live, const struct hook_result *result, void *userdata)
{
    lifecycle_settle(live);
}

void hooks_release(struct live_job *live, const struct buffer *ids)
{
    struct daemon *daemon = live->daemon;
    struct hook_run *run = begin_run(live, on_all_released, NULL);
    struct hook_part *parts[PLUGINS_MAX + 1];
    size_t n_parts = daemon->n_plugins + 1;

    /* All are split off first, since giving one back changes the job's list, which `ids` may be. */
    ledger_begin_release(&daemon->machine, ids);
    for (size_t i = 0; i < n_parts; i++)
        parts[i] = begin_part(run, i < daemon->n_plugins ? daemon->plugins[i] : NULL, ids);

    for (size_t i = 0; i < n_parts; i++) {
        const struct plugin *plugin = parts[i] ? parts[i]->plugin : NULL;

        if (plugin && (plugin->has_released || !plugin->registered))
            call_plugin(parts[i], "released", &parts[i]->ids, 0, on_released);
        else if (parts[i])
            on_released(NULL, NULL, parts[i]);
    }
    leave_run(run);
}
