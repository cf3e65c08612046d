/* The scheduler and the ledger together, with a clock and no daemon. */
#pragma once

#include "base/clock.h"
#include "sched/scheduler.h"
#include "unit.h"

#define SECONDS(count) (USEC_PER_SEC * (count))
#define WORLD_VCORES 8
#define WORLD_MEMORY 1024

enum {
    GPU_INDEX = MEMORY_INDEX + 1,
    FPGA_INDEX,
    WORLD_RESOURCES
};

struct world_job {
    struct job job;
    struct ticket ticket;
    const struct queue_spec *queue;
    struct world_job *prev, *next;

    /* For random runs. */
    uint64_t start_number;
    uint64_t stops_usec;
    uint64_t guarantee_due_usec; /* 0 unless it is owed a start; as for the next */
    uint64_t claim_due_usec;
    bool claim_is_its_own;
    bool is_claiming;
    bool is_leaving;
};

struct world {
    struct machine machine;
    struct policy policy;
    struct queue_spec *root;
    struct scheduler *scheduler; /* made at first use, after which the queues must not change */
    uint64_t now_usec;
    uint64_t last_id;
    uint64_t n_starts;
    uint64_t n_programmings;
    struct world_job *jobs; /* waiting or running, in order of id */
    struct allot_error err;
};

struct ask {
    const char *queue; /* NULL: the last that was added */
    uint64_t gpu, fpga, vcores, memory;
    const char *pin;
    uid_t uid;
    int priority;
    uint64_t seconds; /* its time limit */
    bool no_borrow;
    const char *with;      /* a condition */
    const char *bitstream; /* which stands for its hash too */
    uint64_t patience_seconds;
    uint64_t share; /* of one GPU, in a world that shares them */
};

#define WORLD_FOREACH_JOB(item, world) for (struct world_job *item = (world)->jobs; item; item = item->next)

/* Devices are named gpu0, gpu1 and so on. */
struct world *world_new(unsigned gpus, unsigned fpgas);
struct world *world_sharing(unsigned gpus);
void world_free(struct world *world);
#define auto_world __attribute__((cleanup(world_free_pointer)))
static inline void world_free_pointer(struct world **world)
{
    world_free(*world);
}

/* Shares are written "50%", "2w" or "gpu=4,memory=25%", or NULL. Add each queue's children right after it. */
struct queue_spec *add_queue(struct world *world, const char *path, const char *capacity,
                             const char *maximum);
void set_shares(struct shares *shares, const char *text);
void set_grace(struct world *world, uint64_t seconds);
void set_drained(struct world *world, const char *device, bool drained);
void set_attribute(struct world *world, const char *device, const char *name, const char *value);
/* Makes it a card that holds this, or with NULL nothing. Starting a job loads its own. */
void set_bitstream(struct world *world, const char *device, const char *bitstream);

struct scheduler *world_scheduler(struct world *world);
struct queue_status queue_status(struct world *world, const char *path);
struct world_job *job_with_id(const struct world *world, uint64_t id);
struct world_job *job_of(const struct ticket *ticket);

/* Returns its id; or 0 if it is refused, with the reason in `err`. */
uint64_t submit_ask(struct world *world, struct ask ask);
#define submit(world, ...) submit_ask(world, (struct ask){__VA_ARGS__})
/* Submits a job that must start at once, and lets a second pass. */
uint64_t run_ask(struct world *world, struct ask ask);
#define run(world, ...) run_ask(world, (struct ask){__VA_ARGS__})

void carry_out(struct world *world, const struct decision *decision);
/* Ends a job in any state. One that was preempted waits again. */
void finish(struct world *world, uint64_t id);
void explain(struct world *world, uint64_t id, struct buffer *text);

/* Carries out every decision. They read as "3 5" for two starts, and "4<1,2" for job 4 preempting
 * two others. */
void settle(struct world *world, struct buffer *decisions);

#define assert_decides(world, expected)                                                                      \
    do {                                                                                                     \
        auto_buffer struct buffer text_ = {0};                                                               \
        settle(world, &text_);                                                                               \
        assert_string_equal(buffer_text(&text_), expected);                                                  \
    } while (0)

#define assert_holds(world, id, expected)                                                                    \
    do {                                                                                                     \
        auto_buffer struct buffer text_ = {0};                                                               \
        strings_join(&job_with_id(world, id)->job.devices, ",", &text_);                                     \
        assert_string_equal(buffer_text(&text_), expected);                                                  \
    } while (0)

#define assert_waits_because(world, id, expected)                                                            \
    do {                                                                                                     \
        auto_buffer struct buffer text_ = {0};                                                               \
        explain(world, id, &text_);                                                                          \
        assert_string_equal(buffer_text(&text_), expected);                                                  \
    } while (0)
