/* How shares become amounts. */
#include "world.h"

#define assert_owns(world, path, resource, amount)                                                           \
    assert_int_equal(queue_status(world, path).guarantee[resource], amount)
#define assert_may_hold(world, path, resource, amount)                                                       \
    assert_int_equal(queue_status(world, path).maximum[resource], amount)

static void absolute_amounts_never_grow(void **state)
{
    auto_world struct world *world = world_new(8, 2);

    add_queue(world, "a", "gpu=3,fpga=1", NULL);
    add_queue(world, "b", "gpu=1", NULL);
    assert_owns(world, "a", GPU_INDEX, 3);
    assert_owns(world, "a", FPGA_INDEX, 1);
    assert_owns(world, "b", GPU_INDEX, 1);
    assert_owns(world, "b", FPGA_INDEX, 0);
}

static void percentages_take_what_amounts_leave_and_weights_the_rest(void **state)
{
    auto_world struct world *world = world_new(8, 0);

    add_queue(world, "fixed", "memory=512,gpu=1w", NULL);
    add_queue(world, "part", "75%", NULL);
    add_queue(world, "rest", "memory=1w,gpu=4", NULL);
    assert_owns(world, "fixed", MEMORY_INDEX, 512);
    assert_owns(world, "part", MEMORY_INDEX, 384);
    assert_owns(world, "rest", MEMORY_INDEX, 128);
    assert_owns(world, "rest", GPU_INDEX, 4);
    assert_owns(world, "part", GPU_INDEX, 3);
    assert_owns(world, "fixed", GPU_INDEX, 1);
}

static void no_remainder_is_lost(void **state)
{
    const char *const thirds[] = {"1w", "33.33%"};

    for (size_t i = 0; i < 2; i++) {
        auto_world struct world *world = world_new(8, 0);

        add_queue(world, "a", thirds[i], NULL);
        add_queue(world, "b", thirds[i], NULL);
        add_queue(world, "c", thirds[i], NULL);
        assert_owns(world, "a", GPU_INDEX, 3);
        assert_owns(world, "b", GPU_INDEX, 3);
        assert_owns(world, "c", GPU_INDEX, 2);
        assert_owns(world, "a", MEMORY_INDEX, 342);
    }
}

static void guarantees_shrink_and_return_with_a_device(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "a", "gpu=3", NULL);
    add_queue(world, "b", "gpu=1", NULL);
    set_drained(world, "gpu2", true);
    assert_owns(world, "a", GPU_INDEX, 2);
    assert_owns(world, "b", GPU_INDEX, 1);
    set_drained(world, "gpu2", false);
    assert_owns(world, "a", GPU_INDEX, 3);
}

static void zero_means_zero(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "none", "gpu=0", "gpu=0");
    add_queue(world, "weightless", "0w", "0%");
    add_queue(world, "all", "1w", NULL);
    assert_owns(world, "none", GPU_INDEX, 0);
    assert_owns(world, "weightless", GPU_INDEX, 0);
    assert_owns(world, "all", GPU_INDEX, 4);
    assert_may_hold(world, "none", GPU_INDEX, 0);
    assert_may_hold(world, "none", VCORES_INDEX, WORLD_VCORES);
    assert_may_hold(world, "weightless", VCORES_INDEX, 0);
}

static void children_divide_their_parents_guarantee_and_maximum(void **state)
{
    auto_world struct world *world = world_new(16, 0);

    add_queue(world, "speech", "gpu=8", "gpu=11");
    add_queue(world, "speech.prod", "75%", NULL);
    add_queue(world, "speech.dev", "25%", "50%");
    assert_owns(world, "speech.prod", GPU_INDEX, 6);
    assert_owns(world, "speech.dev", GPU_INDEX, 2);
    assert_owns(world, "speech.dev", VCORES_INDEX, 0);
    assert_may_hold(world, "speech.prod", GPU_INDEX, 11);
    assert_may_hold(world, "speech.dev", GPU_INDEX, 5);
}

static void a_guarantee_is_cut_to_its_maximum(void **state)
{
    auto_world struct world *world = world_new(8, 0);

    add_queue(world, "a", "100%", "gpu=3");
    assert_owns(world, "a", GPU_INDEX, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(absolute_amounts_never_grow),
        cmocka_unit_test(percentages_take_what_amounts_leave_and_weights_the_rest),
        cmocka_unit_test(no_remainder_is_lost),
        cmocka_unit_test(guarantees_shrink_and_return_with_a_device),
        cmocka_unit_test(zero_means_zero),
        cmocka_unit_test(children_divide_their_parents_guarantee_and_maximum),
        cmocka_unit_test(a_guarantee_is_cut_to_its_maximum),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
