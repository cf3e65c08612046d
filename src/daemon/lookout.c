#include "daemon/lookout.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/inventory.h"
#include "daemon/outsiders.h"
#include "loop/events.h"
#include "plugins/plugin.h"

#include <sys/param.h>

#define LOOK_TIMEOUT_USEC (20 * USEC_PER_SEC)
#define FIRST_LOOK_PATIENCE_USEC (500 * USEC_PER_MSEC)

/* The pauses between looks. Each also grows with the cost of a look: to 10% of a core for news, else to 1%.
 */
#define PROMPT_USEC (20 * USEC_PER_MSEC)
#define LEISURELY_USEC USEC_PER_SEC
#define HELD_USEC (5 * USEC_PER_SEC)
#define PROMPT_COSTS 10
#define LEISURELY_COSTS 100

#define FOLLOW_UP_FIRST_USEC (500 * USEC_PER_MSEC)
#define FOLLOW_UP_LAST_USEC (16 * USEC_PER_SEC)

struct lookout {
    struct worker *worker;
    struct device_watch *watches; /* by id */
    struct buffer asked;          /* strings: the ids in the last request */
    bool is_looking;
    uint64_t began_usec, ended_usec, cost_usec; /* of the last look */
    uint64_t pause_usec;                        /* until the next; USEC_NEVER if none is wanted */
    sd_event_source *timer;
    sd_event_source *first_look; /* while jobs wait for that */
    char *problem;
};

static int on_look_due(sd_event_source *source, uint64_t usec, void *userdata);

static void look_after(struct daemon *daemon, uint64_t pause_usec)
{
    struct lookout *lookout = daemon->lookout;

    lookout->pause_usec = MIN(lookout->pause_usec, pause_usec);
    if (!lookout->is_looking && lookout->pause_usec != USEC_NEVER)
        timer_set(daemon->event, &lookout->timer,
                  usec_between(steady_usec(), lookout->ended_usec + lookout->pause_usec), on_look_due,
                  daemon);
}

static uint64_t prompt_usec(const struct lookout *lookout)
{
    return MAX(PROMPT_USEC, PROMPT_COSTS * lookout->cost_usec);
}

static uint64_t leisurely_usec(const struct lookout *lookout)
{
    return MAX(LEISURELY_USEC, LEISURELY_COSTS * lookout->cost_usec);
}

void lookout_look_soon(struct daemon *daemon)
{
    if (daemon->lookout)
        look_after(daemon, prompt_usec(daemon->lookout));
}

void lookout_look_at_leisure(struct daemon *daemon)
{
    if (daemon->lookout)
        look_after(daemon, leisurely_usec(daemon->lookout));
}

static struct device_watch *find_watch(const struct lookout *lookout, const char *id)
{
    struct device_watch *watch;

    HASH_FIND_STR(lookout->watches, id, watch);
    return watch;
}

/* The kernel does not say who has opened it. So the more often that turns out to be nothing new, as with a
 * job's own opens, the longer the next look is put off. */
static void stir(struct daemon *daemon, struct device_watch *watch, const struct device *device)
{
    const struct lookout *lookout = daemon->lookout;
    uint64_t now_usec = steady_usec(),
             longest_usec = MAX(leisurely_usec(lookout), device->holder ? HELD_USEC : 0);

    if (now_usec - watch->stirred_usec > 2 * watch->pause_usec + LEISURELY_USEC)
        watch->pause_usec = 0;
    watch->pause_usec = MIN(MAX(2 * watch->pause_usec, prompt_usec(lookout)), longest_usec);
    watch->stirred_usec = now_usec;
    watch->is_stirred = true;
    look_after(daemon, watch->pause_usec);
}

static void on_news(const json_t *message, void *userdata)
{
    struct daemon *daemon = userdata;
    uint64_t position = json_number_at(message, "stirred");

    /* It is from before the look that is under way, and goes by the last one's positions. */
    if (daemon->lookout->is_looking)
        return;
    STRINGS_FOREACH(id, &daemon->lookout->asked) {
        struct device_watch *watch = position-- == 0 ? find_watch(daemon->lookout, id) : NULL;
        const struct device *device = watch ? machine_device(&daemon->machine, id) : NULL;

        if (device && !watch->is_stirred)
            stir(daemon, watch, device);
    }
}

static void on_lost(const char *problem, void *userdata)
{
    lookout_look_at_leisure(userdata);
}

static int let_jobs_start(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct daemon *daemon = userdata;

    daemon->should_schedule |= daemon->lookout->first_look != NULL;
    source_clear(&daemon->lookout->first_look);
    return 0;
}

static void on_looked(const json_t *reply, const char *problem, void *userdata)
{
    struct daemon *daemon = userdata;
    struct lookout *lookout = daemon->lookout;
    size_t position = 0;

    if (daemon->stopping)
        return;
    lookout->is_looking = false;
    lookout->ended_usec = steady_usec();
    lookout->cost_usec = json_number_at(reply, "cpu_usec");
    if (text_assign(&lookout->problem, problem) && problem)
        log_line("cannot look for outsiders: %s", problem);
    if (lookout->pause_usec > 0)
        let_jobs_start(NULL, 0, daemon);

    STRINGS_FOREACH(id, &lookout->asked) {
        const json_t *processes = json_array_get(json_object_get(reply, "devices"), position++);
        struct device *device = machine_device(&daemon->machine, id);
        struct device_watch *watch = find_watch(lookout, id);

        if (device && watch && processes)
            outsiders_judge(watch, device, processes, lookout->began_usec);
        else if (device && watch)
            outsiders_drop_ended(watch, device);
    }
    look_after(daemon, USEC_NEVER);
}

static json_t *view_watch(const struct device_watch *watch, const struct device *device)
{
    json_t *users = json_array(), *nodes = json_array();

    VECTOR_FOREACH(const uint32_t, pid, &watch->users)
        json_array_append_new(users, json_integer(*pid));
    VECTOR_FOREACH(const struct node_range, node, &device->nodes)
        json_array_append_new(nodes, json_pack("[iii]", node->type, node->major, node->first_minor));
    return json_pack("{s:o, s:o, s:o}", "paths", json_from_strings(&device->paths), "nodes", nodes, "users",
                     users);
}

static void watch_free(struct lookout *lookout, struct device_watch *watch)
{
    HASH_DEL(lookout->watches, watch); // NOLINT(clang-analyzer-unix.Malloc): it misreads uthash
    outsiders_stop_watching(watch);
    source_clear(&watch->follow_up);
    buffer_clear(&watch->users);
    buffer_clear(&watch->openers);
    free(watch->id);
    free(watch);
}

static int on_look_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct daemon *daemon = userdata;
    struct lookout *lookout = daemon->lookout;
    const char *cgroup = daemon->enforced ? basename(daemon->tree.paths[HIERARCHY_UNIFIED]) : "";
    json_t *devices = json_array();

    buffer_clear(&lookout->asked);
    for (struct device_watch *watch = lookout->watches, *next; watch; watch = next) {
        const struct device *device = machine_device(&daemon->machine, watch->id);

        next = watch->hh.next;
        watch->is_stirred = false;
        watch->evidence_usec = watch->reported_usec;
        if (device) {
            strings_add(&lookout->asked, watch->id);
            json_array_append_new(devices, view_watch(watch, device));
        } else {
            watch_free(lookout, watch);
        }
    }

    lookout->is_looking = true;
    lookout->began_usec = steady_usec();
    lookout->pause_usec = USEC_NEVER;
    worker_ensure(lookout->worker, (char *[]){daemon->plugin_host, "lookout", NULL});
    worker_call(lookout->worker,
                json_pack("{s:s, s:o, s:s, s:o}", "method", "look", "state_dir",
                          json_bytes(daemon->state_directory), "instance", cgroup, "devices", devices),
                LOOK_TIMEOUT_USEC, on_looked, daemon);
    return 0;
}

static struct device_watch *add_watch(struct daemon *daemon, const char *id)
{
    struct device_watch *watch = must_calloc(1, sizeof *watch);

    if (!daemon->lookout) {
        daemon->lookout = must_calloc(1, sizeof *daemon->lookout);
        daemon->lookout->worker =
            worker_new(daemon->event, (struct worker_observer){on_news, on_lost, daemon});
        daemon->lookout->pause_usec = USEC_NEVER;
    }
    *watch = (struct device_watch){must(strdup(id)), .daemon = daemon};
    HASH_ADD_STR(daemon->lookout->watches, id, watch);
    return watch;
}

static void take_report(struct daemon *daemon, const struct device *device, const json_t *report,
                        bool is_first)
{
    struct device_watch *watch = daemon->lookout ? find_watch(daemon->lookout, device->id) : NULL;
    const json_t *listed = json_object_get(report, "users");
    auto_buffer struct buffer users = {0};
    bool is_new = !watch;

    for (size_t i = 0; i < json_array_size(listed); i++)
        buffer_append(&users, &(uint32_t){(uint32_t)json_integer_value(json_array_get(listed, i))},
                      sizeof(uint32_t));
    if (is_new && device->paths.size == 0 && users.size == 0)
        return;

    watch = watch ?: add_watch(daemon, device->id);
    watch->knows_users = json_is_true(json_object_get(report, "knows_users"));
    watch->reported_usec = json_number_at(report, "began_usec");
    if (buffer_assign(&watch->users, users.data, users.size) || is_new)
        lookout_look_soon(daemon);
    else
        lookout_look_at_leisure(daemon);

    if (is_first) {
        look_after(daemon, 0);
        timer_set(daemon->event, &daemon->lookout->first_look, FIRST_LOOK_PATIENCE_USEC, let_jobs_start,
                  daemon);
    }
}

void lookout_take_discovery(struct daemon *daemon, const struct plugin *plugin, const json_t *reports)
{
    for (size_t i = 0; i < json_array_size(reports); i++) {
        const json_t *report = json_array_get(reports, i);
        auto_free char *id = json_dup_bytes(json_object_get(report, "id"));
        const struct device *device = machine_device(&daemon->machine, id ?: "");

        if (device && inventory_belongs_to(device, plugin))
            take_report(daemon, device, report, !plugin->has_offered);
    }
    outsiders_forget_old_leases(daemon);
}

void lookout_note_release(struct daemon *daemon, const struct buffer *ids)
{
    STRINGS_FOREACH(id, ids) {
        struct device_watch *watch = daemon->lookout ? find_watch(daemon->lookout, id) : NULL;

        if (watch)
            watch->released_usec = steady_usec();
    }
}

static int on_follow_up_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct device_watch *watch = userdata;
    struct daemon *daemon = watch->daemon;
    const struct device *device = machine_device(&daemon->machine, watch->id);
    struct plugin *plugin = device ? inventory_plugin_of(daemon, device) : NULL;

    if (plugin && plugin->state == PLUGIN_READY)
        plugin_probe_soon(plugin);
    watch->follow_up_usec = MAX(2 * watch->follow_up_usec, FOLLOW_UP_FIRST_USEC);
    if (watch->follow_up_usec <= FOLLOW_UP_LAST_USEC)
        timer_set(daemon->event, &watch->follow_up, watch->follow_up_usec, on_follow_up_due, watch);
    return 0;
}

void lookout_follow_up(struct device_watch *watch)
{
    watch->follow_up_usec = 0;
    on_follow_up_due(NULL, 0, watch);
}

bool lookout_is_awaited(const struct daemon *daemon)
{
    return daemon->lookout && daemon->lookout->first_look;
}

void lookout_done(struct daemon *daemon)
{
    struct lookout *lookout = daemon->lookout;

    outsiders_forget_leases(daemon);
    if (!lookout)
        return;
    worker_free(lookout->worker);
    while (lookout->watches)
        watch_free(lookout, lookout->watches);
    source_clear(&lookout->timer);
    source_clear(&lookout->first_look);
    buffer_clear(&lookout->asked);
    free(lookout->problem);
    free(take_pointer(&daemon->lookout));
}
