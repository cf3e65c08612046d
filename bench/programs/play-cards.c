/*
 * Usage: play-cards CARDS PROGRAMMING_MSEC fifo|fair [REORDER_SECONDS] < JOBS
 *
 * Plays a backlog through the scheduler in simulated time. A job is a line "UID BITSTREAM MSEC", and needs
 * one card. As each ends, prints "INDEX START_MSEC PROGRAMMED". The cards are blank at first.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "ledger/ledger.h"
#include "model/bitstream.h"
#include "sched/scheduler.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CARDS_MAX 256
#define EPOCH_USEC USEC_PER_SEC

struct played_job {
    struct job job;
    struct ticket ticket;
    uint64_t duration_usec, ends_usec;
    bool has_programmed;
};

struct world {
    struct policy policy;
    struct machine machine;
    struct scheduler *scheduler;
    size_t fpga;
    uint64_t programming_usec, now_usec;
    struct played_job *running[CARDS_MAX];
    size_t n_running;
};

static void add_cards(struct world *world, uint64_t count)
{
    machine_init(&world->machine, CARDS_MAX, CARDS_MAX);
    world->fpga = (size_t)machine_ensure_resource(&world->machine, RESOURCE_FPGA);
    world->machine.resources[world->fpga].of_devices = true;
    for (uint64_t i = 0; i < count; i++) {
        char id[32];
        snprintf(id, sizeof id, "acl%" PRIu64, i);

        struct device *card = machine_append_device(&world->machine, id);
        card->resource = world->fpga;
        card->health = HEALTH_OK;
        card->takes_bitstreams = true;
    }
}

static void read_jobs(struct world *world, const struct queue_spec *queue)
{
    char line[128];

    for (uint64_t id = 1; fgets(line, sizeof line, stdin); id++) {
        const char *uid = strtok(line, " "), *bitstream = strtok(NULL, " "), *msec = strtok(NULL, " ");
        if (!msec)
            errx(2, "line %" PRIu64 " is not a job", id);

        struct played_job *played = must_calloc(1, sizeof *played);
        played->job = (struct job){.id = id, .uid = (uid_t)strtoul(uid, NULL, 10), .state = ALLOT_WAITING};
        played->duration_usec = strtoull(msec, NULL, 10) * USEC_PER_MSEC;
        played->ticket.job = &played->job;
        text_assign(&played->job.queue, queue_spec_label(queue));
        request_set_amount(&played->job.request, world->fpga, 1);
        bitstream_set(&played->job.request.bitstream, bitstream, bitstream, "");
        scheduler_enqueue(world->scheduler, &played->ticket);
    }
}

static bool start_next(struct world *world)
{
    auto_decision struct decision decision = {0};

    scheduler_decide(world->scheduler, world->now_usec, &decision);
    if (decision.kind != DECIDE_START)
        return false;

    struct played_job *played = world->running[world->n_running++] = (void *)decision.ticket->job;
    struct job *job = &played->job;
    job->state = ALLOT_RUNNING;
    job->started_usec = world->now_usec;
    buffer_assign(&job->devices, decision.devices.data, decision.devices.size);
    ledger_charge(&world->machine, &job->request);
    ledger_take(&world->machine, job, &job->devices);
    scheduler_start(world->scheduler, &played->ticket, &job->request, world->now_usec);

    played->has_programmed = buffer_assign(&machine_device(&world->machine, job->devices.data)->bitstream,
                                           job->request.bitstream.data, job->request.bitstream.size);
    played->ends_usec =
        world->now_usec + played->has_programmed * world->programming_usec + played->duration_usec;
    return true;
}

static void end_next(struct world *world)
{
    size_t soonest = 0;

    for (size_t i = 1; i < world->n_running; i++)
        if (world->running[i]->ends_usec < world->running[soonest]->ends_usec)
            soonest = i;

    struct played_job *played = world->running[soonest];
    world->running[soonest] = world->running[--world->n_running];
    world->now_usec = played->ends_usec;
    ledger_refund(&world->machine, &played->job.request);
    ledger_give_back(&world->machine, &played->job, &played->job.devices);
    scheduler_remove(world->scheduler, &played->ticket, world->now_usec);
    printf("%" PRIu64 " %" PRIu64 " %d\n", played->job.id - 1,
           (played->ends_usec - played->duration_usec - EPOCH_USEC) / USEC_PER_MSEC, played->has_programmed);
    job_done(&played->job);
    free(played);
}

int main(int argc, char **argv)
{
    static struct world world = {.now_usec = EPOCH_USEC};
    uint64_t n_cards = argc == 4 || argc == 5 ? strtoull(argv[1], NULL, 10) : 0;
    if (n_cards == 0 || n_cards > CARDS_MAX) {
        fputs("Usage: play-cards CARDS PROGRAMMING_MSEC fifo|fair [REORDER_SECONDS] < JOBS\n", stderr);
        return EXIT_FAILURE;
    }

    struct queue_spec *queue =
        policy_add_queue(&world.policy, policy_add_queue(&world.policy, NULL, ROOT_QUEUE), "default");
    queue->capacity.every = (struct share){SHARE_WEIGHT, SHARE_SCALE};
    queue->rules.order = strcmp(argv[3], "fair") == 0 ? ORDER_FAIR : ORDER_FIFO;
    if (argc == 5)
        queue->rules.reorder_usec = strtoull(argv[4], NULL, 10) * USEC_PER_SEC;
    world.programming_usec = strtoull(argv[2], NULL, 10) * USEC_PER_MSEC;
    add_cards(&world, n_cards);
    world.scheduler = scheduler_new(&world.policy, &world.machine);

    for (read_jobs(&world, queue);; end_next(&world)) {
        while (start_next(&world))
            continue;
        if (world.n_running == 0)
            return EXIT_SUCCESS;
    }
}
