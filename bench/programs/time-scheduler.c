/*
 * Usage: time-scheduler flat|nested keep|preempt WAITING CYCLES
 *
 * Prints the mean nanoseconds of a cycle: a job ends, the scheduler decides until it has nothing to do, a new
 * job arrives, and it decides again. Preemptions on the way count too. The GPUs are a count, since walking a
 * list of devices would add the same to every cycle and so flatter any ratio.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "ledger/ledger.h"
#include "sched/scheduler.h"
#include "span.h"

#include <stdlib.h>

#define QUEUES 1000
#define NESTED_FAN_OUT 10
#define GPUS 512
#define USERS_PER_QUEUE 5
#define GIB 1024
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)

struct played_job {
    struct job job;
    struct ticket ticket;
    uint64_t duration_usec;
    uint64_t stops_usec;
    size_t place; /* among the running */
};

struct world {
    struct policy policy;
    struct machine machine;
    struct scheduler *scheduler;
    size_t gpu;
    const struct queue_spec *leaves[QUEUES];
    size_t n_leaves;

    struct played_job *running[GPUS];
    size_t n_running;
    uint64_t now_usec, last_id;
    unsigned short seed[3];
    uint64_t spent_nsec;
};

static uint64_t random_below(struct world *world, uint64_t bound)
{
    return (uint64_t)nrand48(world->seed) % bound;
}

/* Equal guarantees would all round to one GPU or none, so one queue in twenty has a large one. */
static void add_queues(struct world *world, struct queue_spec *parent, size_t fan_out, size_t n_leaves)
{
    for (size_t i = 0; i < fan_out; i++) {
        char name[32];
        snprintf(name, sizeof name, "q%zu", i);

        struct queue_spec *queue = policy_add_queue(&world->policy, parent, name);
        bool is_leaf = n_leaves == fan_out;
        queue->capacity.every =
            (struct share){SHARE_WEIGHT, SHARE_SCALE * (is_leaf && world->n_leaves % 20 == 0 ? 20 : 1)};
        queue->rules.order = (enum queue_order)(world->n_leaves % 3);
        if (is_leaf)
            world->leaves[world->n_leaves++] = queue;
        else
            add_queues(world, queue, fan_out, n_leaves / fan_out);
    }
}

static struct played_job *invent_job(struct world *world)
{
    static const uint64_t sizes[] = {1, 1, 1, 1, 1, 2, 2, 4, 4, 8}, gib_per_gpu[] = {16, 32, 64, 96};
    struct played_job *played = must_calloc(1, sizeof *played);
    struct job *job = &played->job;
    uint64_t gpus = sizes[random_below(world, 10)], minutes = 1 + random_below(world, 240);

    job->id = ++world->last_id;
    job->uid = (uid_t)random_below(world, USERS_PER_QUEUE);
    job->priority = random_below(world, 10) == 0;
    text_assign(&job->queue, queue_spec_label(world->leaves[random_below(world, QUEUES)]));
    request_set_amount(&job->request, world->gpu, gpus);
    request_set_amount(&job->request, MEMORY_INDEX, gpus * gib_per_gpu[random_below(world, 4)] * GIB);
    if (random_below(world, 3) == 0)
        job->time_limit_usec = (minutes / 60 + 1) * 60 * USEC_PER_MINUTE;
    played->duration_usec = minutes * USEC_PER_MINUTE - random_below(world, USEC_PER_MINUTE);
    played->ticket.job = job;
    return played;
}

static void start(struct world *world, struct played_job *played)
{
    played->job.state = ALLOT_RUNNING;
    played->job.started_usec = world->now_usec;
    played->stops_usec = world->now_usec + played->duration_usec;
    world->running[played->place = world->n_running++] = played;
    ledger_charge(&world->machine, &played->job.request);
    scheduler_start(world->scheduler, &played->ticket, &played->job.request, world->now_usec);
}

static void settle(struct world *world)
{
    for (;;) {
        auto_decision struct decision decision = {0};

        scheduler_decide(world->scheduler, world->now_usec, &decision);
        if (decision.kind == DECIDE_NOTHING)
            return;
        if (decision.kind == DECIDE_START)
            start(world, (struct played_job *)decision.ticket->job);
        VECTOR_FOREACH(struct ticket *, victim, &decision.victims) {
            struct played_job *played = (struct played_job *)(*victim)->job;

            if ((*victim)->ends_usec < played->stops_usec)
                played->stops_usec = (*victim)->ends_usec;
        }
    }
}

/* Returns whether it finished, and was not preempted. */
static bool stop_next(struct world *world)
{
    struct played_job *played = world->running[0];

    for (size_t i = 1; i < world->n_running; i++)
        if (world->running[i]->stops_usec < played->stops_usec)
            played = world->running[i];
    world->running[played->place] = world->running[--world->n_running];
    world->running[played->place]->place = played->place;
    world->now_usec = played->stops_usec;

    bool has_finished = world->now_usec == played->job.started_usec + played->duration_usec;
    struct played_job *newcomer = has_finished ? invent_job(world) : NULL;
    uint64_t start_nsec = now_nsec();

    ledger_refund(&world->machine, &played->job.request);
    scheduler_remove(world->scheduler, &played->ticket, world->now_usec);
    if (newcomer)
        settle(world);
    played->job.state = ALLOT_WAITING;
    scheduler_enqueue(world->scheduler, &(newcomer ?: played)->ticket);
    settle(world);
    world->spent_nsec += now_nsec() - start_nsec;

    if (has_finished) {
        job_done(&played->job);
        free(played);
    }
    return has_finished;
}

static double mean_cycle_nsec(struct world *world, uint64_t cycles)
{
    world->spent_nsec = 0;
    for (uint64_t done = 0; done < cycles;) {
        if (world->n_running == 0) {
            fputs("jobs are waiting on an idle machine\n", stderr);
            exit(EXIT_FAILURE);
        }
        done += stop_next(world);
    }
    return (double)world->spent_nsec / (double)cycles;
}

int main(int argc, char **argv)
{
    static struct world world = {.now_usec = USEC_PER_SEC, .policy.grace_usec = 30 * USEC_PER_SEC};
    uint64_t waiting = argc == 5 ? strtoull(argv[3], NULL, 10) : 0,
             cycles = waiting ? strtoull(argv[4], NULL, 10) : 0;
    if (cycles == 0) {
        fputs("Usage: time-scheduler flat|nested keep|preempt WAITING CYCLES\n", stderr);
        return EXIT_FAILURE;
    }

    world.policy.preempts = strcmp(argv[2], "preempt") == 0;
    add_queues(&world, policy_add_queue(&world.policy, NULL, ROOT_QUEUE),
               strcmp(argv[1], "nested") == 0 ? NESTED_FAN_OUT : QUEUES, QUEUES);
    machine_init(&world.machine, 8 * GPUS, 64 * GIB * GPUS);
    world.gpu = (size_t)machine_ensure_resource(&world.machine, RESOURCE_GPU);
    world.machine.resources[world.gpu].total = GPUS;
    world.scheduler = scheduler_new(&world.policy, &world.machine);

    while (world.last_id - world.n_running < waiting) {
        while (world.last_id - world.n_running < waiting)
            scheduler_enqueue(world.scheduler, &invent_job(&world)->ticket);
        settle(&world);
    }

    /* The first jobs all started at once, which is no steady state. */
    mean_cycle_nsec(&world, cycles);
    printf("%.0f\n", mean_cycle_nsec(&world, cycles));
    return EXIT_SUCCESS;
}
