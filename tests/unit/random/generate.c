/* Random machines, trees and jobs: small, so that everything is contended. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "trial.h"

#include <inttypes.h>

#define DEPTH_MAX 3
#define USERS 3

unsigned roll(struct trial *trial, unsigned sides)
{
    return (unsigned)rand_r(&trial->dice) % sides;
}

static unsigned total_of(const struct trial *trial, size_t resource)
{
    struct supply supply[RESOURCES_MAX];

    machine_supply(&trial->world->machine, supply);
    return (unsigned)supply[resource].total;
}

static void append_share(struct trial *trial, struct buffer *text, size_t resource, unsigned amount,
                         const char *unit)
{
    buffer_printf(text, "%s%s=%u%s", text->size ? "," : "", trial->world->machine.resources[resource].name,
                  amount, unit);
}

/* `named` has a bit for each resource. */
static void generate_capacity(struct trial *trial, unsigned named, unsigned n_siblings, struct buffer *text)
{
    for (size_t i = 0; i < WORLD_RESOURCES; i++) {
        unsigned kind = roll(trial, 3);

        if (!(named & 1U << i))
            continue;
        if (kind == 0)
            append_share(trial, text, i, roll(trial, total_of(trial, i) / n_siblings + 2), "");
        else if (kind == 1)
            append_share(trial, text, i, 100 / n_siblings, "%");
        else
            append_share(trial, text, i, roll(trial, 4), "w");
    }
}

static void generate_limit(struct trial *trial, struct buffer *text)
{
    for (size_t i = 0; i < WORLD_RESOURCES; i++)
        if (roll(trial, 16) == 0)
            append_share(trial, text, i, 50 + 25 * roll(trial, 3), "%");
        else if (roll(trial, i == GPU_INDEX ? 5 : 20) == 0)
            append_share(trial, text, i, 1 + roll(trial, total_of(trial, i) + 1), "");
}

static void generate_queues(struct trial *trial, const char *parent, unsigned depth, unsigned named,
                            bool is_mixed)
{
    unsigned count = 1 + roll(trial, 3) + (depth == 1 && roll(trial, 2));

    for (unsigned i = 0; i < count && (i == 0 || trial->n_leaves < QUEUES_MAX / 4); i++) {
        auto_free char *path = must_format("%s%s%c", parent, *parent ? "." : "", 'a' + i);
        auto_buffer struct buffer capacity = {0}, maximum = {0}, user_limit = {0};
        unsigned own = is_mixed ? roll(trial, 1U << WORLD_RESOURCES) : roll(trial, 6) ? named : 0;

        generate_capacity(trial, own, count, &capacity);
        generate_limit(trial, &maximum);
        struct queue_spec *spec = add_queue(trial->world, path, capacity.data, maximum.data);
        bool is_leaf = depth == DEPTH_MAX || roll(trial, 3);

        spec->rules.order = roll(trial, 2) ? ORDER_FIFO : roll(trial, 2) ? ORDER_PRIORITY : ORDER_FAIR;
        spec->rules.half_life_usec = SECONDS(100);
        spec->max_running = roll(trial, 10) ? NO_LIMIT : 1 + roll(trial, 4);
        spec->rules.user_max_running = roll(trial, 10) ? NO_LIMIT : 1 + roll(trial, 2);
        if (is_leaf && roll(trial, 2))
            generate_limit(trial, &user_limit);
        set_shares(&spec->user_limit, user_limit.data);
        trial_note(trial, "queue %s %s: capacity [%s] maximum [%s] user-limit [%s] running %d, %d each", path,
                   queue_order_name(spec->rules.order), buffer_text(&capacity), buffer_text(&maximum),
                   buffer_text(&user_limit), (int)spec->max_running, (int)spec->rules.user_max_running);

        if (is_leaf)
            trial->leaves[trial->n_leaves++] = spec;
        else
            generate_queues(trial, path, depth + 1, named, is_mixed);
    }
}

void generate_world(struct trial *trial)
{
    unsigned gpus = 2 + roll(trial, 11), fpgas = roll(trial, 4), style = roll(trial, 4);

    trial->world = world_new(gpus, fpgas);
    if (roll(trial, 3))
        set_grace(trial->world, 5 * roll(trial, 4));
    trial_note(trial, "%u gpus, %u fpgas, grace %d", gpus, fpgas,
               trial->world->policy.preempts ? (int)(trial->world->policy.grace_usec / USEC_PER_SEC) : -1);
    generate_queues(trial, "", 1, style == 0 ? 1U << GPU_INDEX : (1U << WORLD_RESOURCES) - 1, style == 1);
}

const char *generate_device(struct trial *trial)
{
    unsigned index = roll(trial, total_of(trial, GPU_INDEX));
    const struct device *device = trial->world->machine.devices;

    while (index--)
        device = device->hh.next;
    return device->id;
}

static uint64_t generate_amount(struct trial *trial, size_t resource, unsigned percent_of_jobs)
{
    unsigned total = total_of(trial, resource);

    if (total == 0 || roll(trial, 100) >= percent_of_jobs)
        return 0;
    return 1 + roll(trial, roll(trial, 5) ? total / 5 + 1 : total);
}

struct ask generate_ask(struct trial *trial)
{
    struct ask ask = {queue_spec_label(trial->leaves[roll(trial, (unsigned)trial->n_leaves)])};
    unsigned others_percent = trial->seed % 3 * 25, timed_percent = trial->seed / 3 % 3 * 50;

    ask.gpu = generate_amount(trial, GPU_INDEX, 85);
    ask.fpga = generate_amount(trial, FPGA_INDEX, others_percent / 2);
    ask.memory = generate_amount(trial, MEMORY_INDEX, others_percent);
    ask.vcores = generate_amount(trial, VCORES_INDEX, ask.gpu + ask.fpga ? others_percent : 100);
    ask.pin = ask.gpu && roll(trial, 12) == 0 ? generate_device(trial) : NULL;
    ask.uid = roll(trial, USERS);
    ask.priority = roll(trial, 4) ? 0 : (int)roll(trial, 3);
    ask.seconds = roll(trial, 100) < timed_percent ? 10 << roll(trial, 5) : 0;
    ask.no_borrow = roll(trial, 10) == 0;
    return ask;
}
