#include "daemon/intake.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/places.h"
#include "daemon/bitstreams.h"
#include "daemon/inventory.h"
#include "daemon/methods.h"
#include "model/condition.h"
#include "model/credentials.h"
#include "plugins/plugin.h"
#include "sched/admission.h"

#define IP_ID_VARIABLE "REQUESTED_FPGA_IP_ID="
#define COPY_TIMEOUT_USEC (600 * USEC_PER_SEC)
#define COPIES_PER_USER_MAX 4

struct verdict {
    struct intake *intake;
    struct plugin *plugin;
    json_t *reply; /* NULL if the plugin was lost */
    char *problem;
};

struct intake {
    struct daemon *daemon;
    unsigned references;   /* the connection's, and one for each call under way */
    struct worker *copier; /* until it has answered */
    char *problem;
    struct buffer bitstream; /* with no image yet, and held so that it is not removed */
    struct buffer verdicts;  /* of struct verdict: one for each plugin that could program it */
};

static void let_go(struct intake *intake)
{
    if (--intake->references > 0)
        return;

    VECTOR_FOREACH(struct verdict, verdict, &intake->verdicts) {
        json_decref(verdict->reply);
        free(verdict->problem);
    }
    bitstreams_let_go(intake->daemon, &intake->bitstream);
    buffer_clear(&intake->bitstream);
    buffer_clear(&intake->verdicts);
    free(intake->problem);
    free(intake);
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    if (intake->copier)
        worker_lose(intake->copier, "its caller went away");
    let_go(intake);
}

static void on_inspected(const json_t *reply, const char *problem, void *userdata)
{
    struct verdict *verdict = userdata;

    verdict->reply = json_incref((json_t *)reply);
    text_assign(&verdict->problem, problem);
    let_go(verdict->intake);
}

static void on_copied(const json_t *reply, const char *problem, void *userdata)
{
    struct intake *intake = userdata;

    worker_free(take_pointer(&intake->copier));
    if (problem) {
        intake->problem = must_format("%s%s", reply ? "" : "cannot read the bitstream: ", problem);
    } else {
        auto_free char *name = json_dup_bytes(json_object_get(reply, "name"));
        auto_free char *path = bitstreams_path(intake->daemon, json_text_at(reply, "sha256"));

        bitstream_set(&intake->bitstream, json_text_at(reply, "sha256"), name, "");
        bitstreams_hold(intake->daemon, &intake->bitstream);
        VECTOR_FOREACH(struct verdict, verdict, &intake->verdicts) {
            intake->references++;
            plugin_call_apart(verdict->plugin,
                              json_pack("{s:s, s:o}", "method", "inspect", "path", json_bytes(path)),
                              on_inspected, verdict);
        }
    }
    let_go(intake);
}

/* Of struct verdict. A plugin that has failed counts, so that a job can wait for its cards; unless it has
 * never loaded, and so might or might not take bitstreams. */
static int list_programmers(const struct daemon *daemon, const struct request *request,
                            struct buffer *verdicts, struct allot_error *err)
{
    for (size_t i = 0; i < daemon->n_plugins; i++) {
        struct plugin *plugin = daemon->plugins[i];
        bool has_cards = false;

        MACHINE_FOREACH_DEVICE(device, &daemon->machine)
            has_cards = has_cards || (request_amount(request, device->resource) > 0 &&
                                      inventory_belongs_to(device, plugin));
        if (has_cards && !plugin->registered && plugin->state != PLUGIN_RETIRED)
            return error_say(err, EBUSY,
                             "the job's bitstream cannot be checked while plugin %s is failing: %s",
                             plugin->entry->key, plugin->problem);
        if (has_cards && plugin->has_program && plugin->state != PLUGIN_RETIRED)
            buffer_append(verdicts, &(struct verdict){.plugin = plugin}, sizeof(struct verdict));
    }
    return 0;
}

static size_t count_copies(const struct connection *caller)
{
    size_t count = 0;

    for (const struct connection *other = caller->daemon->server.parked; other; other = other->next_waiting)
        count +=
            other->intake && other->intake->copier && other->peer.identity.uid == caller->peer.identity.uid;
    return count;
}

static json_t *view_rights(const struct buffer *stored)
{
    const struct credentials *credentials = (const void *)stored->data;
    json_t *groups = json_array();

    for (size_t i = 0; i < credentials->n_groups; i++)
        json_array_append_new(groups, json_integer(credentials->groups[i]));
    return json_pack("{s:I, s:I, s:o, s:I}", "uid", (json_int_t)credentials->uid, "gid",
                     (json_int_t)credentials->gid, "groups", groups, "capabilities",
                     (json_int_t)credentials->capability_bound);
}

/* Takes `source`, and empties `verdicts`. */
static int begin(struct connection *connection, json_t *source, struct buffer *verdicts,
                 struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    auto_json json_t *request = source;
    auto_buffer struct buffer credentials = {0};
    auto_free char *cache = bitstreams_path(daemon, "");
    char program[PATH_MAX];

    if (count_copies(connection) >= COPIES_PER_USER_MAX)
        return METHOD_LATER;
    int r = peer_credentials(&connection->peer, &credentials, err);
    if (r == 0)
        r = installed_path(INTAKE_PROGRAM, program, err);
    if (r < 0)
        return r;

    struct intake *intake = connection->intake = must_calloc(1, sizeof *intake);
    *intake = (struct intake){daemon, .references = 2, .verdicts = *verdicts,
                              .copier = worker_new(daemon->event, (struct worker_observer){0})};
    *verdicts = (struct buffer){0};
    json_t *suffixes = json_array();
    VECTOR_FOREACH(struct verdict, verdict, &intake->verdicts) {
        verdict->intake = intake;
        json_array_append_new(suffixes, json_bytes(verdict->plugin->bitstream_suffix));
    }
    json_object_set_new(request, "suffixes", suffixes);
    json_object_set_new(request, "rights", view_rights(&credentials));
    json_object_set_new(request, "cache", json_bytes(cache));
    json_object_set_new(request, "in_use", bitstreams_in_use(daemon));
    worker_ensure(intake->copier, (char *[]){program, NULL});
    worker_call(intake->copier, take_pointer(&request), COPY_TIMEOUT_USEC, on_copied, intake);
    return METHOD_LATER;
}

/* A plugin that knows the format speaks for the file, whether it finds it whole or damaged. One to which
 * every file is opaque counts only if none does. */
static int weight_of(const struct verdict *verdict)
{
    if (verdict->problem)
        return json_number_at(verdict->reply, "errno") == ENOEXEC ? 0 : 2;
    return *json_text_at(verdict->reply, "image") || *json_text_at(verdict->reply, "attribute") ? 3 : 1;
}

/* A pool's cards count as a resource apart. */
static size_t resource_of_cards(const struct machine *machine, const struct job *job,
                                const struct plugin *plugin)
{
    STRINGS_FOREACH(id, &job->request.pins) {
        const struct device *device = machine_device(machine, id);

        if (job->pool && device && inventory_belongs_to(device, plugin))
            return device->resource;
    }
    return (size_t)machine_find_resource(machine, plugin->resource);
}

static int conclude(const struct intake *intake, struct job *job, struct allot_error *err)
{
    const struct machine *machine = &intake->daemon->machine;
    const struct verdict *best = (const void *)intake->verdicts.data;
    auto_buffer struct buffer plugins = {0};

    if (intake->problem)
        return error_say(err, EINVAL, "%s", intake->problem);
    VECTOR_FOREACH(const struct verdict, verdict, &intake->verdicts)
        if (weight_of(verdict) > weight_of(best))
            best = verdict;
    if (best->problem)
        return error_say(err, EINVAL, "bitstream %s is refused by plugin %s: %s",
                         bitstream_name(&intake->bitstream), best->plugin->entry->key, best->problem);

    size_t resource = resource_of_cards(machine, job, best->plugin);
    VECTOR_FOREACH(const struct verdict, verdict, &intake->verdicts)
        if (json_equal(verdict->reply, best->reply) &&
            strcmp(verdict->plugin->resource, best->plugin->resource) == 0)
            buffer_printf(&plugins, "%s%s", plugins.size ? "|" : "", verdict->plugin->entry->key);
        else if (strcmp(verdict->plugin->resource, best->plugin->resource) != 0)
            return error_say(err, EINVAL, "both %s and %s take bitstreams, and a job can name only one",
                             best->plugin->resource, verdict->plugin->resource);

    condition_add(machine, resource, "plugin", "=", plugins.data, &job->request);
    condition_add(machine, resource, "programmable", "!=", "no", &job->request);
    if (*json_text_at(best->reply, "attribute"))
        condition_add(machine, resource, json_text_at(best->reply, "attribute"), "=",
                      json_text_at(best->reply, "value"), &job->request);
    bitstream_set(&job->request.bitstream, bitstream_sha256(&intake->bitstream),
                  bitstream_name(&intake->bitstream), json_text_at(best->reply, "image"));
    return 0;
}

static const char *requested_ip_id(const struct job_command *command)
{
    STRINGS_FOREACH(variable, &command->environment)
        if (strncmp(variable, IP_ID_VARIABLE, strlen(IP_ID_VARIABLE)) == 0 &&
            variable[strlen(IP_ID_VARIABLE)])
            return variable + strlen(IP_ID_VARIABLE);
    return NULL;
}

int intake_resolve(struct connection *connection, const char *path, const struct job_command *command,
                   struct job *job, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    const char *ip_id = path ? NULL : requested_ip_id(command);
    auto_buffer struct buffer verdicts = {0};

    if (connection->intake)
        return connection->intake->references > 1 ? METHOD_LATER : conclude(connection->intake, job, err);
    if (!path && !ip_id)
        return 0;
    if (path && path[0] != '/')
        return error_say(err, EINVAL, "the bitstream '%s' is not an absolute path", path);
    if (!inventory_is_registered(daemon))
        return METHOD_LATER;

    /* The variable may be exported for other jobs than this one. */
    int fpga = machine_find_resource(&daemon->machine, RESOURCE_FPGA);
    bool wants_fpga = fpga >= 0 && request_amount(&job->request, (size_t)fpga) > 0;
    int r = list_programmers(daemon, &job->request, &verdicts, err);
    if (r < 0 || (verdicts.size == 0 && !path))
        return r;
    if (verdicts.size == 0)
        return error_say(err, ERANGE, "the job names a bitstream, but %s",
                         wants_fpga ? "no plugin here can program its cards"
                                    : "asks for no card; add -r fpga=1");

    r = job->pool ? 0 : admission_check_programmer(daemon->scheduler, &connection->peer.identity, job, err);
    if (r < 0)
        return r;
    return begin(connection,
                 path ? json_pack("{s:o}", "path", json_bytes(path))
                      : json_pack("{s:o, s:o}", "directory", json_bytes(command->directory), "ip_id",
                                  json_bytes(ip_id)),
                 &verdicts, err);
}
