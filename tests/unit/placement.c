/* The choice of devices, against trying every set. */
#include "placement/placement.h"
#include "base/cleanup.h"
#include "model/machine.h"
#include "shapes.h"
#include "unit.h"

#include <string.h>

static uint16_t scores[DEVICES_MAX * DEVICES_MAX];
static uint8_t roles[DEVICES_MAX];
static bool chosen[DEVICES_MAX];
static uint64_t seed;

static unsigned shape_extremes(size_t a, size_t b, size_t n, uint64_t *random)
{
    return next_random(random) % 2 ? UINT16_MAX : 0;
}

static unsigned shape_sparse(size_t a, size_t b, size_t n, uint64_t *random)
{
    return next_random(random) % 8 == 0;
}

static unsigned shape_any(size_t a, size_t b, size_t n, uint64_t *random)
{
    return next_random(random) % (UINT16_MAX + 1);
}

/* Three interleaved kinds, with links by kind, which make groups that are neither a tree nor adjacent. */
static unsigned shape_kinds(size_t a, size_t b, size_t n, uint64_t *random)
{
    return (a % 3 + 1) * (b % 3 + 1) * 37 % 50;
}

static unsigned shape_degraded(size_t a, size_t b, size_t n, uint64_t *random)
{
    return next_random(random) % n == 0 ? 0 : shape_hives(a, b, n, random);
}

static shape_function *const trees[] = {shape_nvswitch, shape_pcie, shape_hives, shape_partitions};
static shape_function *const shapes[] = {shape_nvswitch,
                                         shape_pcie,
                                         shape_hives,
                                         shape_partitions,
                                         shape_bridged,
                                         shape_cube_mesh,
                                         shape_partitioned_mesh,
                                         shape_torus,
                                         shape_cube_torus,
                                         shape_random,
                                         shape_extremes,
                                         shape_sparse,
                                         shape_any,
                                         shape_kinds,
                                         shape_degraded};

static struct placement machine(shape_function *shape, size_t n, size_t count)
{
    shape_fill(shape, n, &seed, scores);
    memset(roles, PLACEMENT_CANDIDATE, n);
    return (struct placement){n, scores, roles, count};
}

/* Gives about one device in `one_in` another role, and returns how many candidates remain. */
static size_t scatter_roles(const struct placement *placement, uint32_t one_in)
{
    size_t n_candidates = 0;

    for (size_t i = 0; i < placement->n_devices; i++) {
        uint32_t draw = next_random(&seed) % (2 * one_in);

        roles[i] = draw == 0 ? PLACEMENT_REQUIRED : draw == 1 ? PLACEMENT_BYSTANDER : PLACEMENT_CANDIDATE;
        n_candidates += roles[i] == PLACEMENT_CANDIDATE;
    }
    return n_candidates;
}

/* Of the job's devices, or else of all the others. */
static int64_t score_of(const struct placement *placement, const bool *set, bool is_jobs)
{
    size_t members[DEVICES_MAX], n = 0;
    int64_t score = 0;

    for (size_t i = 0; i < placement->n_devices; i++)
        if ((set[i] || roles[i] == PLACEMENT_REQUIRED) == is_jobs)
            members[n++] = i;
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < i; j++)
            score += scores[members[i] * placement->n_devices + members[j]];
    return score;
}

struct trial {
    const struct placement *placement;
    bool set[64], best[64];
    int64_t best_merit, best_left;
};

/* Sets come earliest first, so a later one must be strictly better. */
static void try_every_set(struct trial *trial, size_t from, size_t wanted)
{
    const struct placement *placement = trial->placement;

    if (wanted == 0) {
        int64_t merit = score_of(placement, trial->set, true) * (placement->spread ? -1 : 1);
        if (merit < trial->best_merit)
            return;

        int64_t left = score_of(placement, trial->set, false);
        if (merit > trial->best_merit || left > trial->best_left) {
            trial->best_merit = merit;
            trial->best_left = left;
            memcpy(trial->best, trial->set, sizeof trial->best);
        }
        return;
    }
    for (size_t i = from; i + wanted <= placement->n_devices; i++)
        if (roles[i] == PLACEMENT_CANDIDATE) {
            trial->set[i] = true;
            try_every_set(trial, i + 1, wanted - 1);
            trial->set[i] = false;
        }
}

static struct trial brute_force(const struct placement *placement)
{
    struct trial trial = {.placement = placement, .best_merit = INT64_MIN};

    try_every_set(&trial, 0, placement->count);
    return trial;
}

static bool choose(const struct placement *placement)
{
    memset(chosen, true, sizeof chosen);
    bool is_exact = placement_choose(placement, chosen);
    size_t n_chosen = 0;

    for (size_t i = 0; i < placement->n_devices; i++) {
        assert_true(!chosen[i] || roles[i] == PLACEMENT_CANDIDATE);
        n_chosen += chosen[i];
    }
    assert_int_equal(n_chosen, placement->count);
    return is_exact;
}

static void assert_same_as_brute_force(struct placement placement)
{
    for (int spread = 0; spread < 2; spread++) {
        placement.spread = spread;
        struct trial trial = brute_force(&placement);

        assert_true(choose(&placement));
        assert_memory_equal(chosen, trial.best, placement.n_devices);
    }
}

static void small_machines_get_the_very_set_that_the_rules_name(void **state)
{
    for (size_t round = 0; round < 40 * ELEMENTS(shapes); round++) {
        struct placement placement = machine(shapes[round % ELEMENTS(shapes)], next_random(&seed) % 14, 0);
        size_t n_candidates = scatter_roles(&placement, round % 2 ? 3 : 100);

        for (; placement.count <= n_candidates; placement.count++)
            assert_same_as_brute_force(placement);
    }
}

static void so_do_half_of_sixteen_and_of_twenty(void **state)
{
    for (size_t i = 0; i < ELEMENTS(shapes); i++)
        assert_same_as_brute_force(machine(shapes[i], 16, 8));
    assert_same_as_brute_force(machine(shape_torus, 20, 10));
    assert_same_as_brute_force(machine(shape_any, 20, 10));
}

/* Past twenty candidates, sets are no longer all tried. */
static void so_do_a_few_of_a_larger_machine(void **state)
{
    for (size_t round = 0; round < 10 * ELEMENTS(shapes); round++) {
        struct placement placement = machine(shapes[round % ELEMENTS(shapes)], 24 + round % 4, 0);

        scatter_roles(&placement, 12);
        placement.count = 2 + round % 2;
        assert_same_as_brute_force(placement);
    }
}

static void a_claim_to_be_exact_is_true_where_the_work_may_run_out(void **state)
{
    static const size_t sizes[][2] = {{44, 4}, {22, 7}, {26, 23}};

    for (size_t size = 0; size < ELEMENTS(sizes); size++) {
        size_t n_exact = 0;

        for (size_t i = 0; i < 2 * ELEMENTS(shapes); i++) {
            struct placement placement = machine(shapes[i / 2], sizes[size][0], sizes[size][1]);

            placement.spread = i % 2;
            if (!choose(&placement))
                continue;
            n_exact++;
            assert_int_equal(score_of(&placement, chosen, true), llabs(brute_force(&placement).best_merit));
        }
        assert_true(n_exact > ELEMENTS(shapes));
    }
}

static void trees_are_exact_at_any_size(void **state)
{
    for (size_t i = 0; i < 2 * ELEMENTS(trees); i++) {
        struct placement placement = machine(trees[i / 2], i % 2 ? DEVICES_MAX : 64, 0);

        placement.count = scatter_roles(&placement, 4) / 3;
        assert_true(choose(&placement));
        placement.spread = true;
        assert_true(choose(&placement));
    }
}

static void partitions_are_packed_on_whole_cards_or_spread_over_all(void **state)
{
    struct placement placement = machine(shape_partitions, 256, 64);

    roles[3] = roles[70] = PLACEMENT_BYSTANDER;
    assert_true(choose(&placement));
    for (size_t i = 0; i < 256; i++)
        assert_int_equal(chosen[i], i / 32 == 1 || i / 32 == 3);

    placement = machine(shape_partitions, 256, 16);
    placement.spread = true;
    assert_true(choose(&placement));
    for (size_t i = 0; i < 256; i++)
        assert_int_equal(chosen[i], i % 32 < 2);
}

static void large_meshes_get_their_known_best(void **state)
{
    /* A square of 16 has 24 links, and a ring of rings 32. */
    struct placement placement = machine(shape_torus, 64, 16);
    choose(&placement);
    assert_int_equal(score_of(&placement, chosen, true), 120 * 10 + 24 * 90);

    placement = machine(shape_cube_torus, 64, 16);
    choose(&placement);
    assert_int_equal(score_of(&placement, chosen, true), 120 * 10 + 32 * 90);
}

static void a_planted_island_is_found_in_noise(void **state)
{
    struct placement placement = machine(shape_random, 256, 16);

    for (size_t a = 5; a < 256; a += 16)
        for (size_t b = 5; b < 256; b += 16)
            scores[a * 256 + b] = a == b ? 0 : 250;
    choose(&placement);
    for (size_t i = 0; i < 256; i++)
        assert_int_equal(chosen[i], i % 16 == 5);
}

static unsigned shape_lopsided(size_t a, size_t b, size_t n, uint64_t *random)
{
    return a >= n / 4 ? UINT16_MAX : 0;
}

static void the_largest_inputs_end_and_do_not_overflow(void **state)
{
    static const size_t counts[] = {2, 100, 512, 1023};

    for (size_t i = 0; i < ELEMENTS(counts); i++) {
        struct placement placement = machine(shape_extremes, DEVICES_MAX, counts[i]);
        bool is_exact = choose(&placement);

        assert_true(!is_exact || counts[i] == 2);
    }

    struct placement placement = machine(shape_lopsided, DEVICES_MAX, 768);
    assert_true(choose(&placement));
    assert_int_equal(score_of(&placement, chosen, true), INT64_C(768) * 767 / 2 * UINT16_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_machines_get_the_very_set_that_the_rules_name),
        cmocka_unit_test(so_do_half_of_sixteen_and_of_twenty),
        cmocka_unit_test(so_do_a_few_of_a_larger_machine),
        cmocka_unit_test(a_claim_to_be_exact_is_true_where_the_work_may_run_out),
        cmocka_unit_test(trees_are_exact_at_any_size),
        cmocka_unit_test(partitions_are_packed_on_whole_cards_or_spread_over_all),
        cmocka_unit_test(large_meshes_get_their_known_best),
        cmocka_unit_test(a_planted_island_is_found_in_noise),
        cmocka_unit_test(the_largest_inputs_end_and_do_not_overflow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
