#include "daemon/views.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/arrays.h"
#include "daemon/bookings.h"
#include "daemon/dependencies.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"
#include "daemon/pools.h"
#include "daemon/programming.h"
#include "daemon/shares.h"
#include "model/bitstream.h"
#include "sched/explain.h"
#include "store/history_removal.h"

#include <inttypes.h>

#define LISTED_COMMAND_BYTES 1024

static void describe_array(const struct job *array, struct buffer *text)
{
    if (array->cancelling)
        buffer_printf(text, "%s", array->reason);
    else if (array->tasks.made < array->tasks.total && array->tasks.most_at_once)
        buffer_printf(text, "it runs at most %" PRIu64 " at once", array->tasks.most_at_once);
}

void view_wait_reason(const struct live_job *live, struct buffer *text)
{
    const struct daemon *daemon = live->daemon;

    if (live->phase == PHASE_STARTING && daemon->store_failing) {
        buffer_printf(text, "the daemon cannot write to %s", daemon->state_directory);
    } else if (live->phase == PHASE_RELEASING) {
        buffer_printf(text, "it returns to its queue when its devices have been released");
    } else if (live->programming) {
        programming_describe(live, NULL, text);
    } else if (live->phase != PHASE_QUEUED) {
        buffer_printf(text, "its devices are being prepared");
    } else if (live->job.dependencies.size > 0) {
        dependencies_explain(&live->job, text);
    } else if (live->job.starts_usec) {
        bookings_explain(live, text);
    } else if (live->job.kind == JOB_ARRAY && !arrays_can_make_task(live)) {
        describe_array(&live->job, text);
    } else if (daemon->stall) {
        buffer_printf(text, "no job can start: %s", daemon->stall);
    } else if (!inventory_is_guarded(daemon)) {
        buffer_printf(text, "the plugins are still finding the devices; see 'allot info'");
    } else if (live->job.pool) {
        pools_explain_wait(live, text);
    } else {
        explain_wait(daemon->scheduler, &live->ticket, text);
    }
}

char *view_time_limit_reason(const struct job *job)
{
    return must_format("it reached its time limit of %s", format_duration(job->time_limit_usec).text);
}

static void put(json_t *object, const char *key, json_t *value)
{
    if (value)
        json_object_set_new_nocheck(object, key, value);
}

static json_t *number_if_set(uint64_t value)
{
    return value ? json_integer((json_int_t)value) : NULL;
}

static json_t *view_command(const struct buffer *argv, bool whole)
{
    auto_buffer struct buffer start = {0};

    if (whole || argv->size <= LISTED_COMMAND_BYTES)
        return json_from_strings(argv);
    buffer_append(&start, argv->data, LISTED_COMMAND_BYTES);
    strings_add(&start, "...");
    return json_from_strings(&start);
}

static json_t *view_bitstream(const struct buffer *bitstream)
{
    if (bitstream->size == 0)
        return NULL;
    return json_pack("{s:s, s:o, s:o*}", "sha256", bitstream_sha256(bitstream), "name",
                     json_bytes(bitstream_name(bitstream)), "image",
                     *bitstream_image(bitstream) ? json_bytes(bitstream_image(bitstream)) : NULL);
}

json_t *view_amount(const struct machine *machine, size_t resource, uint64_t amount)
{
    uint64_t unit = machine->resources[resource].unit;

    return amount % unit ? json_real((double)amount / (double)unit)
                         : json_integer((json_int_t)(amount / unit));
}

static json_t *view_tasks(const struct job *job)
{
    const struct task_counts *tasks = &job->tasks;

    if (job->kind != JOB_ARRAY)
        return NULL;
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "total", (json_int_t)tasks->total, "waiting",
                     (json_int_t)(tasks->total - tasks->made), "running", (json_int_t)arrays_running(job),
                     "done", (json_int_t)tasks->done, "failed", (json_int_t)tasks->failed);
}

static json_t *view_dependencies(const struct job *job)
{
    json_t *ids = job->dependencies.size ? json_array() : NULL;

    VECTOR_FOREACH(const struct dependency, dependency, &job->dependencies)
        json_array_append_new(ids, json_integer((json_int_t)dependency->job_id));
    return ids;
}

json_t *view_job(struct job_listing *listing, const struct job *job, const struct buffer *argv)
{
    const struct daemon *daemon = listing->daemon;
    const struct live_job *live = job->state == ALLOT_WAITING ? jobs_find(daemon, job->id) : NULL;
    json_t *view = must(json_object()), *resources = json_object();
    auto_buffer struct buffer reason = {0};
    uint64_t share = shares_of_job(&daemon->machine, job);

    if (live && !listing->is_explained) {
        explain_prepare(daemon->scheduler, date_usec());
        listing->is_explained = true;
    }
    if (live)
        view_wait_reason(live, &reason);
    else if (job->reason || job->warning)
        buffer_printf(&reason, "%s%s%s", job->reason ?: "", job->reason && job->warning ? "; " : "",
                      job->warning ?: "");
    VECTOR_FOREACH(const struct demand, demand, &job->request.demands)
        put(resources, resource_public_name(&daemon->machine.resources[demand->resource]).text,
            number_if_set((demand->amount - 1) / daemon->machine.resources[demand->resource].unit + 1));

    put(view, "id", number_if_set(job->id));
    put(view, "state", json_string_nocheck(job_state_name(job_shown_state(job))));
    put(view, "kind", json_string_nocheck(job_kind_name(job->kind)));
    put(view, "exit_code", job->exit_code == NO_EXIT_CODE ? json_null() : json_integer(job->exit_code));
    put(view, "uid", json_integer(job->uid));
    put(view, "name", json_bytes(job->name));
    put(view, "pool", json_bytes(job->pool));
    put(view, "queue", json_bytes(job->queue));
    put(view, "priority", job->priority ? json_integer(job->priority) : NULL);
    put(view, "no_borrow", job->no_borrow ? json_true() : NULL);
    put(view, "resources", resources);
    put(view, "devices", json_from_strings(&job->devices));
    put(view, "reason", json_bytes(reason.data) ?: json_null());
    put(view, "warning", json_bytes(job->warning));
    put(view, "conditions",
        job->request.conditions.size ? json_from_strings(&job->request.conditions) : NULL);
    put(view, "spread", job->request.spread ? json_true() : NULL);
    put(view, "bitstream", view_bitstream(&job->request.bitstream));
    put(view, "preemptions", json_integer((json_int_t)job->preemptions));
    put(view, "share", share ? json_real((double)share / WHOLE_DEVICE) : NULL);
    put(view, "terminal", job->terminal ? json_true() : NULL);
    put(view, "after", view_dependencies(job));
    put(view, "tasks", view_tasks(job));
    put(view, "array", number_if_set(job->array_id));
    put(view, "task", job->array_id ? json_integer((json_int_t)job->task_id) : NULL);
    put(view, "retries", number_if_set(job->retries));
    put(view, "attempts", number_if_set(job->attempts));
    put(view, "retried_as", number_if_set(job->retried_as));
    put(view, "starts_usec", number_if_set(job->starts_usec));
    put(view, "command", view_command(argv, listing->whole));
    put(view, "submitted_usec", json_integer((json_int_t)job->submitted_usec));
    put(view, "started_usec", number_if_set(job->started_usec));
    put(view, "ended_usec", number_if_set(job->ended_usec));
    put(view, "time_limit_usec", number_if_set(job->time_limit_usec));
    return view;
}

static int keep_view(struct job *job, const struct buffer *argv, void *userdata, struct allot_error *err)
{
    struct job_listing *listing = userdata;

    put(listing->jobs, "job", view_job(listing, job, argv));
    return 1;
}

int view_add_job(struct daemon *daemon, uint64_t id, bool whole, json_t *parameters, struct allot_error *err)
{
    int r = id == 0 ? 0
                    : store_visit_jobs(daemon->store, &daemon->machine,
                                       (struct job_query){SELECT_ALL, id - 1, id}, keep_view,
                                       &(struct job_listing){daemon, parameters, .whole = whole}, err);

    return r > 0 ? 0 : r < 0 ? r : store_no_such_job(daemon->store, id, err);
}

static json_t *view_processes(const struct buffer *processes)
{
    json_t *list = json_array();

    VECTOR_FOREACH(const struct device_process, process, processes)
        json_array_append_new(list, json_pack("{s:I, s:I, s:o, s:o*}", "pid", (json_int_t)process->pid, "uid",
                                              (json_int_t)process->uid, "name", json_bytes(process->name),
                                              "memory", number_if_set(process->memory_mib)));
    return list;
}

static json_t *view_numbers(const struct device *device)
{
    json_t *list = json_array();

    VECTOR_FOREACH(const struct node_range, node, &device->nodes)
        json_array_append_new(list, json_string(node_format(*node).text));
    return list;
}

static json_t *view_bookings(const struct device *device)
{
    json_t *list = json_array();

    VECTOR_FOREACH(const struct booking, booking, &device->bookings)
        json_array_append_new(list, json_pack("{s:I, s:I, s:I, s:I}", "job", (json_int_t)booking->job_id,
                                              "uid", (json_int_t)booking->uid, "starts_usec",
                                              (json_int_t)booking->starts_usec, "ends_usec",
                                              (json_int_t)booking->ends_usec));
    return list;
}

static void put_holders(json_t *view, const struct daemon *daemon, const struct device *device)
{
    json_t *jobs = json_array(), *uids = json_array(), *shares = json_array();

    VECTOR_FOREACH(const struct holding, holding, &device->holdings) {
        json_array_append_new(jobs, json_integer((json_int_t)holding->job_id));
        json_array_append_new(uids, json_integer(jobs_find(daemon, holding->job_id)->job.uid));
        json_array_append_new(shares, json_real((double)holding->share / WHOLE_DEVICE));
    }
    put(view, "jobs", jobs);
    put(view, "uids", uids);
    put(view, "shares", shares);
}

json_t *view_device(const struct daemon *daemon, const struct device *device)
{
    static const char *const health_names[] = {
        [HEALTH_UNKNOWN] = "unknown", [HEALTH_OK] = "ok", [HEALTH_FAULTY] = "faulty"};
    const struct live_job *holder = jobs_find(daemon, device->holder);
    json_t *view = must(json_object()), *attributes = json_object(), *readings = json_object();
    const char *reason = device_reason(device);

    PAIRS_FOREACH(name, value, &device->attributes)
        json_object_set_new(attributes, name, json_bytes(value));
    PAIRS_FOREACH(name, value, &device->readings)
        json_object_set_new(readings, name, json_real(strtod(value, NULL)));
    auto_buffer struct buffer progress = {0};
    if (holder && device->is_programming)
        programming_describe(holder, device, &progress);
    reason = reason ?: progress.data;
    if (holder && holder->emptying)
        reason = "a process of its last job has not ended yet, though it was killed";

    put(view, "id", json_bytes(device->id));
    put(view, "name", json_bytes(device->name));
    put(view, "resource",
        json_bytes(resource_public_name(&daemon->machine.resources[device->resource]).text));
    put(view, "pool", json_bytes(pools_of(daemon, device)));
    put(view, "plugin", json_bytes(device->plugin));
    put(view, "state", json_string(device_state_name(device)));
    put(view, "health", json_string(health_names[device->health]));
    put(view, "reason", json_bytes(reason) ?: json_null());
    put_holders(view, daemon, device);
    put(view, "container", holder && holder->job.pool ? json_bytes(holder->job.name) : NULL);
    put(view, "nodes", json_from_strings(&device->paths));
    put(view, "numbers", view_numbers(device));
    put(view, "attributes", attributes);
    put(view, "readings", readings);
    put(view, "processes", view_processes(&device->processes));
    put(view, "outsiders", view_processes(&device->outsiders));
    put(view, "read_usec", number_if_set(device->read_usec));
    put(view, "bookings", view_bookings(device));
    put(view, "bitstream", view_bitstream(&device->bitstream) ?: json_null());
    return view;
}
