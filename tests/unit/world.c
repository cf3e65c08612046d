#include "world.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "ledger/ledger.h"
#include "model/bitstream.h"
#include "model/condition.h"
#include "sched/admission.h"
#include "sched/explain.h"

#include <inttypes.h>
#include <utlist.h>

static void add_devices(struct machine *machine, const char *name, unsigned count)
{
    size_t resource = (size_t)machine_ensure_resource(machine, name);

    machine->resources[resource].of_devices = true;
    for (unsigned i = 0; i < count; i++) {
        auto_free char *id = must_format("%s%u", name, i);
        struct device *device = machine_append_device(machine, id);

        device->resource = resource;
        device->health = HEALTH_OK;
    }
}

struct world *world_new(unsigned gpus, unsigned fpgas)
{
    struct world *world = must_calloc(1, sizeof *world);

    machine_init(&world->machine, WORLD_VCORES, WORLD_MEMORY);
    add_devices(&world->machine, RESOURCE_GPU, gpus);
    add_devices(&world->machine, "fpga", fpgas);
    world->root = policy_add_queue(&world->policy, NULL, ROOT_QUEUE);
    world->now_usec = SECONDS(1000);
    return world;
}

struct world *world_sharing(unsigned gpus)
{
    struct world *world = world_new(gpus, 0);

    world->machine.resources[GPU_INDEX].unit = WHOLE_DEVICE;
    return world;
}

static void forget(struct world *world, struct world_job *job)
{
    scheduler_remove(world->scheduler, &job->ticket, world->now_usec);
    DL_DELETE(world->jobs, job);
    job_done(&job->job);
    free(job);
}

void world_free(struct world *world)
{
    while (world->jobs)
        forget(world, world->jobs);
    scheduler_free(world->scheduler);
    policy_done(&world->policy);
    machine_done(&world->machine);
    free(world);
}

static struct share parse_share(const char *text)
{
    char *unit;
    double value = strtod(text, &unit);

    if (*unit != '%' && *unit != 'w')
        return (struct share){SHARE_ABSOLUTE, (uint64_t)value};
    return (struct share){*unit == '%' ? SHARE_PERCENT : SHARE_WEIGHT, (uint64_t)(value * SHARE_SCALE)};
}

void set_shares(struct shares *shares, const char *text)
{
    if (!text || !*text)
        return;

    shares->line = 1;
    if (!strchr(text, '=')) {
        shares->every = parse_share(text);
        return;
    }
    for (const char *equals; (equals = strchr(text, '=')); text = strchrnul(equals, ',')) {
        struct named_share item = {.share = parse_share(equals + 1)};

        text += *text == ',';
        memcpy(item.name, text, (size_t)(equals - text));
        buffer_append(&shares->named, &item, sizeof item);
    }
}

static struct queue_spec *find_queue(const struct world *world, const char *path, size_t length)
{
    POLICY_FOREACH_QUEUE(spec, &world->policy)
        if (strlen(queue_spec_label(*spec)) == length && strncmp(queue_spec_label(*spec), path, length) == 0)
            return *spec;
    return NULL;
}

struct queue_spec *add_queue(struct world *world, const char *path, const char *capacity, const char *maximum)
{
    const char *dot = strrchr(path, '.');
    struct queue_spec *parent = dot ? find_queue(world, path, (size_t)(dot - path)) : world->root;
    struct queue_spec *spec = policy_add_queue(&world->policy, parent, dot ? dot + 1 : path);

    assert_null(world->scheduler);
    set_shares(&spec->capacity, capacity);
    set_shares(&spec->maximum, maximum);
    return spec;
}

void set_grace(struct world *world, uint64_t seconds)
{
    world->policy.preempts = true;
    world->policy.grace_usec = SECONDS(seconds);
}

void set_drained(struct world *world, const char *device, bool drained)
{
    text_assign(&machine_device(&world->machine, device)->drain_reason, drained ? "fan" : NULL);
}

struct scheduler *world_scheduler(struct world *world)
{
    if (!world->root->has_children)
        add_queue(world, "default", "100%", NULL);
    if (!world->scheduler)
        world->scheduler = scheduler_new(&world->policy, &world->machine);
    return world->scheduler;
}

static void copy_if_same_queue(const struct queue_status *status, void *userdata)
{
    struct queue_status *wanted = userdata;

    if (status->spec == wanted->spec)
        *wanted = *status;
}

struct queue_status queue_status(struct world *world, const char *path)
{
    struct queue_status status = {find_queue(world, path, strlen(path))};

    assert_non_null(status.spec);
    scheduler_visit_queues(world_scheduler(world), copy_if_same_queue, &status);
    return status;
}

struct world_job *job_with_id(const struct world *world, uint64_t id)
{
    WORLD_FOREACH_JOB(job, world)
        if (job->job.id == id)
            return job;
    return NULL;
}

struct world_job *job_of(const struct ticket *ticket)
{
    return (struct world_job *)ticket->job;
}

void set_attribute(struct world *world, const char *device, const char *name, const char *value)
{
    strings_add(&machine_device(&world->machine, device)->attributes, name);
    strings_add(&machine_device(&world->machine, device)->attributes, value);
    world->machine.generation++;
}

void set_bitstream(struct world *world, const char *device, const char *bitstream)
{
    machine_device(&world->machine, device)->takes_bitstreams = true;
    if (bitstream)
        bitstream_set(&machine_device(&world->machine, device)->bitstream, bitstream, bitstream, "");
}

uint64_t submit_ask(struct world *world, struct ask ask)
{
    struct scheduler *scheduler = world_scheduler(world);
    struct world_job *job = must_calloc(1, sizeof *job);
    const uint64_t amounts[] = {[VCORES_INDEX] = ask.vcores,
                                [MEMORY_INDEX] = ask.memory,
                                [GPU_INDEX] = ask.share ?: ask.gpu * world->machine.resources[GPU_INDEX].unit,
                                [FPGA_INDEX] = ask.fpga};

    POLICY_FOREACH_QUEUE(spec, &world->policy)
        if (!ask.queue || strcmp(queue_spec_label(*spec), ask.queue) == 0)
            job->queue = *spec;
    job->job = (struct job){.id = world->last_id + 1,
                            .state = ALLOT_WAITING,
                            .uid = ask.uid,
                            .priority = ask.priority,
                            .no_borrow = ask.no_borrow,
                            .time_limit_usec = SECONDS(ask.seconds),
                            .submitted_usec = world->now_usec,
                            .wait_timeout_usec = SECONDS(ask.patience_seconds)};
    job->ticket.job = &job->job;
    text_assign(&job->job.queue, job->queue ? queue_spec_label(job->queue) : ask.queue);
    for (size_t i = 0; i < WORLD_RESOURCES; i++)
        request_set_amount(&job->job.request, i, amounts[i]);
    if (ask.pin)
        strings_add(&job->job.request.pins, ask.pin);
    if (ask.bitstream)
        bitstream_set(&job->job.request.bitstream, ask.bitstream, ask.bitstream, "");

    DL_APPEND(world->jobs, job);
    if ((ask.with && condition_add_written(&world->machine, ask.with, &job->job.request, &world->err) < 0) ||
        admission_check_job(scheduler, &job->job, &world->err) < 0 ||
        admission_check_room(scheduler, &job->job, &world->err) < 0) {
        forget(world, job);
        return 0;
    }
    scheduler_enqueue(scheduler, &job->ticket);
    return ++world->last_id;
}

uint64_t run_ask(struct world *world, struct ask ask)
{
    uint64_t id = submit_ask(world, ask);
    auto_free char *expected = must_format("%" PRIu64, id);

    assert_decides(world, expected);
    world->now_usec += SECONDS(1);
    return id;
}

void carry_out(struct world *world, const struct decision *decision)
{
    struct world_job *job = job_of(decision->ticket);

    job->is_claiming = decision->kind == DECIDE_RECLAIM;
    VECTOR_FOREACH(struct ticket *, victim, &decision->victims) {
        job_of(*victim)->job.preempted_for = job->job.id;
        job_of(*victim)->is_leaving = true;
    }
    if (decision->kind != DECIDE_START)
        return;

    job->job.state = ALLOT_RUNNING;
    job->job.started_usec = world->now_usec;
    job->job.passed_job = decision->passed_job;
    job->start_number = ++world->n_starts;
    buffer_assign(&job->job.devices, decision->devices.data, decision->devices.size);
    ledger_charge(&world->machine, &job->job.request);
    ledger_take(&world->machine, &job->job, &decision->devices);
    scheduler_start(world->scheduler, &job->ticket, &job->job.request, world->now_usec);

    const struct buffer *bitstream = &job->job.request.bitstream;
    STRINGS_FOREACH(id, &decision->devices)
        if (bitstream->size > 0)
            world->n_programmings += buffer_assign(&machine_device(&world->machine, id)->bitstream,
                                                   bitstream->data, bitstream->size);
}

void finish(struct world *world, uint64_t id)
{
    struct world_job *job = job_with_id(world, id);

    if (job->job.state == ALLOT_RUNNING) {
        ledger_refund(&world->machine, &job->job.request);
        ledger_give_back(&world->machine, &job->job, &job->job.devices);
    }
    if (!job->job.preempted_for) {
        forget(world, job);
        return;
    }
    scheduler_remove(world->scheduler, &job->ticket, world->now_usec);
    job->job.state = ALLOT_WAITING;
    job->job.started_usec = job->job.preempted_for = 0;
    job->job.preemptions++;
    job->is_leaving = false;
    scheduler_enqueue(world->scheduler, &job->ticket);
}

void explain(struct world *world, uint64_t id, struct buffer *text)
{
    explain_prepare(world->scheduler, world->now_usec);
    explain_wait(world->scheduler, &job_with_id(world, id)->ticket, text);
}

void settle(struct world *world, struct buffer *decisions)
{
    for (unsigned n_decisions = 0;; n_decisions++) {
        auto_decision struct decision decision = {0};
        char separator = '<';

        if (n_decisions > 1000000)
            fail_msg("the scheduler decides without end");
        scheduler_decide(world_scheduler(world), world->now_usec, &decision);
        if (decision.kind == DECIDE_NOTHING)
            return;
        carry_out(world, &decision);
        if (decision.kind == DECIDE_RECLAIM && decision.victims.size == 0)
            continue;

        buffer_printf(decisions, "%s%" PRIu64, decisions->size ? " " : "", decision.ticket->job->id);
        VECTOR_FOREACH(struct ticket *, victim, &decision.victims) {
            buffer_printf(decisions, "%c%" PRIu64, separator, (*victim)->job->id);
            separator = ',';
        }
    }
}
