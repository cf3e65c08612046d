/* Times the choice of devices on one shape of machine, and checks it against slower searches. Prints names
 * and numbers, a pair to a line. */
#include "../../tests/unit/shapes.h"
#include "placement/placement.h"
#include "span.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEVICES 64
#define EXHAUSTIVE_SETS_MAX 20000000

static const struct {
    const char *name;
    shape_function *function;
} shapes[] = {{"nvswitch", shape_nvswitch},     {"pcie", shape_pcie},           {"bridged", shape_bridged},
              {"partitions", shape_partitions}, {"cube-mesh", shape_cube_mesh}, {"torus", shape_torus},
              {"cube-torus", shape_cube_torus}, {"random", shape_random}};

static uint64_t seed = 2718281828;

/* A set being changed. Its merit is its score, or the opposite for spreading. */
struct set {
    const struct placement *placement;
    int merit, best;
    int gains[DEVICES];
    uint64_t n_tried;
};

static void change(struct set *set, size_t device, int sign)
{
    const struct placement *placement = set->placement;
    size_t n = placement->n_devices;
    int factor = placement->spread ? -sign : sign;

    set->merit += sign * set->gains[device];
    for (size_t i = 0; i < n; i++)
        set->gains[i] += factor * placement->scores[device * n + i];
}

/* The baseline, which keeps running sums so that a set costs it little. */
static void try_every_set(struct set *set, size_t from, size_t wanted)
{
    for (size_t i = from; i + wanted <= set->placement->n_devices && set->n_tried < EXHAUSTIVE_SETS_MAX; i++)
        if (wanted == 1) {
            set->n_tried++;
            set->best = set->merit + set->gains[i] > set->best ? set->merit + set->gains[i] : set->best;
        } else {
            change(set, i, 1);
            try_every_set(set, i + 1, wanted - 1);
            change(set, i, -1);
        }
}

/* Simulated annealing, with a million swaps tried: a yardstick where the best is not known. */
static void anneal(struct set *set)
{
    const struct placement *placement = set->placement;
    size_t n = placement->n_devices, count = placement->count, order[DEVICES] = {0};
    uint64_t random = 1;

    assert(count > 0 && count < n);
    for (size_t i = 0; i < n; i++)
        order[i] = i;
    for (size_t i = 0; i < count; i++)
        change(set, i, 1);
    for (int step = 0; step < 1000000; step++) {
        double temperature = 300 * exp(-4.5 * (step % 100000) / 100000);
        size_t *in = &order[next_random(&random) % count];
        size_t *out = &order[count + next_random(&random) % (n - count)], leaver = *in;
        int link = placement->scores[*in * n + *out] * (placement->spread ? -1 : 1);

        if (set->gains[*out] - set->gains[*in] - link >= temperature * log(next_random(&random) / 0x1p31)) {
            change(set, *in, -1);
            change(set, *out, 1);
            *in = *out;
            *out = leaver;
            set->best = set->merit > set->best ? set->merit : set->best;
        }
    }
}

/* Leaves the scores of the free devices, of which there are more than `count`. Returns how many. */
static size_t invent_machine(shape_function *shape, size_t n, size_t n_busy, uint16_t *scores)
{
    uint16_t all[DEVICES * DEVICES];
    size_t free_devices[DEVICES], n_free = 0;

    shape_fill(shape, n, &seed, all);
    for (size_t i = 0; i < n; i++)
        if (next_random(&seed) % (n - i) < n_busy)
            n_busy--;
        else
            free_devices[n_free++] = i;
    for (size_t i = 0; i < n_free; i++)
        for (size_t j = 0; j < n_free; j++)
            scores[i * n_free + j] = all[free_devices[i] * n + free_devices[j]];
    return n_free;
}

struct tally {
    uint64_t slowest_nsec;
    unsigned n_proven, n_beaten;
    double shortfall;
};

static void run_case(const struct placement *placement, struct tally *tally)
{
    bool chosen[DEVICES], is_proven = false;
    uint64_t nsec = UINT64_MAX;

    /* The same work each time, so the rest is noise. */
    for (int i = 0; i < 3; i++) {
        uint64_t start = now_nsec();
        is_proven = placement_choose(placement, chosen);
        uint64_t spent = now_nsec() - start;
        nsec = spent < nsec ? spent : nsec;
    }
    tally->slowest_nsec = nsec > tally->slowest_nsec ? nsec : tally->slowest_nsec;
    tally->n_proven += is_proven;

    struct set own = {.placement = placement}, other = {.placement = placement, .best = INT32_MIN};
    for (size_t i = 0; i < placement->n_devices; i++)
        if (chosen[i])
            change(&own, i, 1);
    if (placement->n_devices <= 16)
        try_every_set(&other, 0, placement->count);
    else if (!is_proven)
        anneal(&other);
    if (other.best > own.merit) {
        tally->n_beaten++;
        tally->shortfall = fmax(tally->shortfall, (other.best - own.merit) / fabs((double)other.best));
    }
}

static double exhaustive_nsec(const struct placement *placement)
{
    struct set set = {.placement = placement};
    double n_sets = 1;
    uint64_t start = now_nsec();

    try_every_set(&set, 0, placement->count);
    uint64_t nsec = now_nsec() - start;
    for (size_t i = 0; i < placement->count; i++)
        n_sets = n_sets * (double)(placement->n_devices - i) / (double)(i + 1);
    /* Unused, the search could be optimised away. */
    printf("exhaustive_score %d\n", set.best);
    return (double)nsec * n_sets / (double)set.n_tried;
}

int main(int argc, char **argv)
{
    static uint16_t scores[DEVICES * DEVICES];
    static const uint8_t roles[DEVICES] = {PLACEMENT_CANDIDATE};
    shape_function *shape = NULL;

    for (size_t i = 0; argc == 5 && i < sizeof shapes / sizeof *shapes; i++)
        shape = strcmp(argv[1], shapes[i].name) == 0 ? shapes[i].function : shape;
    size_t count = shape ? strtoul(argv[2], NULL, 10) : 0, n = shape ? strtoul(argv[3], NULL, 10) : 0;
    if (count == 0 || count >= n || n > DEVICES) {
        fputs("Usage: time-placement SHAPE COUNT DEVICES FREE-SETS\n", stderr);
        return EXIT_FAILURE;
    }

    struct tally tally = {0};
    size_t n_cases = 2 * strtoul(argv[4], NULL, 10);
    for (size_t i = 0; i < n_cases; i += 2) {
        size_t n_busy = i == 0 ? 0 : next_random(&seed) % ((n - count + 1) / 2);
        struct placement placement = {invent_machine(shape, n, n_busy, scores), scores, roles, count, false};

        run_case(&placement, &tally);
        if (i == 0)
            printf("exhaustive_nsec %.0f\n", exhaustive_nsec(&placement));
        placement.spread = true;
        run_case(&placement, &tally);
    }
    printf("cases %zu\nslowest_nsec %" PRIu64 "\nproven %u\nbeaten %u\nshortfall %f\n", n_cases,
           tally.slowest_nsec, tally.n_proven, tally.n_beaten, tally.shortfall);
    return EXIT_SUCCESS;
}
