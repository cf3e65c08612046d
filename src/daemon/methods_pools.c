/* For an engine that starts its own containers: what its pool has, and its claims on that. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/digest.h"
#include "daemon/callers.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/methods.h"
#include "daemon/numa.h"
#include "daemon/pools.h"
#include "daemon/submission.h"
#include "daemon/views.h"
#include "model/bitstream.h"
#include "plugins/plugin.h"

/* JSON's numbers are exact up to this. */
#define VERSION_MASK ((UINT64_C(1) << 53) - 1)

static bool is_in(const struct daemon *daemon, const struct device *device, const char *pool)
{
    return strcmp(pools_of(daemon, device) ?: "", pool) == 0;
}

static const char *trouble_of(const struct daemon *daemon, const struct device *device, const char *pool)
{
    if (!device_in_service(device))
        return device_reason(device) ?: device_state_name(device);
    if (device->holder && strcmp(jobs_find(daemon, device->holder)->job.pool ?: "", pool) != 0)
        return "it joins the pool when its job has ended";
    return nullptr;
}

/* With the pid, since the machine's generation starts again with each daemon. */
static uint64_t version_of(const struct daemon *daemon, const char *pool)
{
    uint64_t so_far =
        digest((uint64_t)getpid() << 32, &daemon->machine.generation, sizeof daemon->machine.generation);

    MACHINE_FOREACH_DEVICE(device, &daemon->machine)
        if (is_in(daemon, device, pool))
            so_far = digest_text(digest(so_far, &device->holder, sizeof device->holder),
                                 trouble_of(daemon, device, pool));
    return so_far & VERSION_MASK;
}

static json_t *view_pooled(const struct daemon *daemon, const struct device *device,
                           const struct buffer *earlier, const char *pool)
{
    const struct plugin *plugin = inventory_plugin_of(daemon, device);
    int numa_node = numa_node_of(daemon, device);
    json_t *links = json_array();

    VECTOR_FOREACH(const struct device *, other, earlier)
        json_array_append_new(links, json_integer(device_link(device, *other)));
    return json_pack("{s:o, s:s, s:o*, s:b, s:b, s:b, s:o*, s:o}", "id", json_bytes(device->id), "resource",
                     resource_public_name(&daemon->machine.resources[device->resource]).text, "trouble",
                     json_bytes(trouble_of(daemon, device, pool)), "held", device->holder != 0,
                     "takes_bitstreams", device->takes_bitstreams, "needs_preparing",
                     plugin && plugin->has_allocated && !plugin->allocates_all, "numa_node",
                     numa_node < 0 ? nullptr : json_integer(numa_node), "links", links);
}

int method_get_pool(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    auto_free char *pool = nullptr;
    uint64_t unlike = UNSET;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"pool", PARAMETER_BYTES, &pool, true},
                                                 {"unlike", PARAMETER_NUMBER, &unlike},
                                                 {}},
                            err);
    if (r == 0 && connection->peer.identity.uid != 0)
        r = error_say(err, EPERM, "only root may follow a pool; use ListDevices");
    if (r < 0 || inventory_is_discovering(daemon) || version_of(daemon, pool) == unlike)
        return r < 0 ? r : METHOD_LATER;

    auto_buffer struct buffer all = {}, listed = {};
    json_t *devices = json_array();
    methods_list_in_order(daemon, &all);
    VECTOR_FOREACH(const struct device *, device, &all)
        if (pools_of(daemon, *device) && is_in(daemon, *device, pool)) {
            json_array_append_new(devices, view_pooled(daemon, *device, &listed, pool));
            buffer_append(&listed, device, sizeof(struct device *));
        }
    connection_reply(connection, json_pack("{s:I, s:o}", "version", (json_int_t)version_of(daemon, pool),
                                           "devices", devices));
    return 0;
}

static bool is_claim_of(const struct live_job *live, const char *pool)
{
    return job_is_claim(&live->job) && !job_state_is_final(live->job.state) &&
           strcmp(live->job.pool, pool) == 0;
}

static const struct live_job *find_same_claim(const struct daemon *daemon,
                                              const struct submission *submission)
{
    DAEMON_FOREACH_JOB(live, daemon) {
        const struct buffer *pins = &live->job.request.pins;
        bool is_same = is_claim_of(live, submission->job.pool) &&
                       strcmp(live->job.name, submission->job.name) == 0 &&
                       strings_count(pins) == strings_count(&submission->devices);

        STRINGS_FOREACH(id, &submission->devices)
            is_same = is_same && strings_contain(pins, id);
        if (is_same)
            return live;
    }
    return nullptr;
}

int method_claim(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    auto_submission struct submission submission = {.job.kind = JOB_LEASE, .is_claim = true};
    struct job *job = &submission.job;

    int r = parameters_read(parameters,
                            (struct parameter[]){{"pool", PARAMETER_BYTES, &job->pool, true},
                                                 {"name", PARAMETER_BYTES, &job->name, true},
                                                 {"devices", PARAMETER_STRINGS, &submission.devices, true},
                                                 {"bitstream", PARAMETER_BYTES, &submission.bitstream},
                                                 {}},
                            err);
    if (r == 0)
        r = delegation_read(&connection->peer, &submission.delegation, job, err);
    if (r == 0)
        r = submission_check_name(job, err);
    if (r == 0 && submission.devices.size == 0)
        r = error_say(err, EINVAL, "a claim needs a device");
    if (r < 0)
        return r;

    const struct live_job *same = find_same_claim(connection->daemon, &submission);
    if (!same)
        return methods_create_job(connection, &submission, err);
    callers_follow(connection, ROLE_SUBMIT, same->job.id);
    return 0;
}

static json_t *view_claim(const struct live_job *live)
{
    const struct job *job = &live->job;
    auto_buffer struct buffer reason = {};

    if (job->state == ALLOT_WAITING)
        view_wait_reason(live, &reason);
    return json_pack("{s:I, s:o, s:o, s:o*, s:o*}", "id", (json_int_t)job->id, "name", json_bytes(job->name),
                     "devices", json_from_strings(&job->request.pins), "bitstream",
                     job->request.bitstream.size ? json_bytes(bitstream_name(&job->request.bitstream))
                                                 : nullptr,
                     "waits_for", json_bytes(reason.data));
}

int method_list_claims(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    auto_free char *pool = nullptr;

    int r =
        parameters_read(parameters, (struct parameter[]){{"pool", PARAMETER_BYTES, &pool, true}, {}}, err);
    if (r < 0)
        return r;

    json_t *claims = json_array();
    DAEMON_FOREACH_JOB(live, daemon)
        if (is_claim_of(live, pool))
            json_array_append_new(claims, view_claim(live));
    callers_reply_when_saved(connection, json_pack("{s:o}", "claims", claims), 0);
    return 0;
}
