/* Who is preempted, and for whom. */
#include "world.h"

/* Queue "owner" is guaranteed `owned` of the GPUs, and "other" the rest. */
static struct world *two_queues(unsigned gpus, const char *owned)
{
    struct world *world = world_new(gpus, 0);

    set_grace(world, 30);
    add_queue(world, "owner", owned, NULL);
    add_queue(world, "other", "gpu=1w", NULL);
    return world;
}

static void the_youngest_borrower_goes_and_gets_its_place_back(void **state)
{
    auto_world struct world *world = two_queues(3, "gpu=2");

    for (int i = 0; i < 3; i++)
        run(world, "other", .gpu = 1);
    submit(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "5<3");
    assert_waits_because(
        world, 5, "it is within its guarantee, and starts when the jobs that are making way have ended");
    finish(world, 3);
    assert_decides(world, "5");
    finish(world, 5);
    assert_decides(world, "3");
}

static void nothing_is_preempted_unless_that_is_configured(void **state)
{
    auto_world struct world *world = two_queues(2, "gpu=2");

    world->policy.preempts = false;
    run(world, "other", .gpu = 2);
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "");
}

static void one_older_job_goes_rather_than_two_younger(void **state)
{
    auto_world struct world *world = two_queues(4, "gpu=4");

    run(world, "other", .gpu = 2);
    run(world, "other", .gpu = 1);
    run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 2);
    assert_decides(world, "4<1");
}

static void a_job_within_its_guarantee_stays_though_it_alone_would_do(void **state)
{
    auto_world struct world *world = two_queues(4, "gpu=2");

    run(world, "other", .gpu = 2);
    run(world, "other", .gpu = 1);
    run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 2);
    assert_decides(world, "4<3,2");
}

static void a_job_that_would_borrow_preempts_nobody(void **state)
{
    auto_world struct world *world = two_queues(4, "gpu=2");

    run(world, "other", .gpu = 4);
    submit(world, "owner", .gpu = 3);
    assert_decides(world, "");
}

static void nobody_goes_unless_the_claimant_can_then_start(void **state)
{
    auto_world struct world *world = two_queues(2, "gpu=1");

    run(world, "other", .gpu = 1, .memory = WORLD_MEMORY);
    run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 1, .memory = 1);
    assert_decides(world, "");
}

static void borrowers_also_give_up_what_no_queue_is_guaranteed(void **state)
{
    auto_world struct world *world = two_queues(4, "gpu=4");

    run(world, "other", .gpu = 1, .memory = WORLD_MEMORY);
    run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 1, .memory = 1);
    assert_decides(world, "3<1");
}

static void a_job_that_is_already_ending_spares_the_others(void **state)
{
    auto_world struct world *world = two_queues(2, "gpu=2");

    run(world, "other", .gpu = 1);
    run(world, "other", .gpu = 1);
    scheduler_mark_leaving(world->scheduler, &job_with_id(world, 1)->ticket, world->now_usec + SECONDS(10));
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "");

    /* Until it turns out to be stuck. */
    world->now_usec += SECONDS(20);
    assert_decides(world, "3<2");
}

static void a_long_grace_of_its_own_does_not_shelter_a_borrower(void **state)
{
    auto_world struct world *world = two_queues(1, "gpu=1");

    run(world, "other", .gpu = 1);
    scheduler_mark_leaving(world->scheduler, &job_with_id(world, 1)->ticket, world->now_usec + SECONDS(3600));
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "2<1");
}

static struct world *team_and_guest(const char *team_maximum)
{
    struct world *world = world_new(6, 0);

    set_grace(world, 30);
    add_queue(world, "team", "gpu=4", team_maximum);
    add_queue(world, "team.a", "gpu=2", NULL);
    add_queue(world, "team.b", "gpu=2", NULL);
    add_queue(world, "guest", NULL, NULL);
    return world;
}

static void a_child_reclaims_its_parents_guarantee_from_outsiders(void **state)
{
    auto_world struct world *world = team_and_guest(NULL);

    run(world, "guest", .gpu = 4);
    run(world, "team.a", .gpu = 2);
    submit(world, "team.a", .gpu = 2);
    assert_decides(world, "3<1");
}

static void under_a_parents_maximum_only_a_sibling_can_make_room(void **state)
{
    auto_world struct world *world = team_and_guest("gpu=4");

    run(world, "team.a", .gpu = 2);
    run(world, "team.a", .gpu = 2);
    run(world, "guest", .gpu = 2);
    submit(world, "team.b", .gpu = 2);
    assert_decides(world, "4<2");
}

static void a_queues_own_guarantee_outranks_a_siblings_claim_on_their_parents(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    set_grace(world, 30);
    add_queue(world, "team", "gpu=4", NULL);
    add_queue(world, "team.a", NULL, NULL);
    add_queue(world, "team.b", "gpu=4", NULL);
    add_queue(world, "guest", NULL, NULL);
    run(world, "guest", .gpu = 4);
    submit(world, "team.a", .gpu = 4);
    assert_decides(world, "2<1");
    submit(world, "team.b", .gpu = 4);
    assert_decides(world, "");
    finish(world, 1);
    assert_decides(world, "3");
}

static void jobs_that_borrow_from_each_other_do_not_preempt_in_a_ring(void **state)
{
    auto_world struct world *world = world_new(1, 1);

    set_grace(world, 30);
    add_queue(world, "a", "gpu=1", NULL);
    add_queue(world, "b", "fpga=1", NULL);
    add_queue(world, "c", "memory=100%", NULL);
    run(world, "a", .gpu = 1, .fpga = 1);
    submit(world, "b", .fpga = 1, .memory = WORLD_MEMORY);
    assert_decides(world, "2<1");
    finish(world, 1);
    assert_decides(world, "2");
    submit(world, "c", .memory = WORLD_MEMORY, .gpu = 1);
    assert_decides(world, "3<2");
    finish(world, 2);
    assert_decides(world, "3");
}

static void a_job_that_may_not_borrow_is_safe_when_its_guarantee_shrinks(void **state)
{
    auto_world struct world *world = two_queues(4, "gpu=2");

    run(world, "other", .gpu = 2, .no_borrow = true);
    set_drained(world, "gpu3", true);
    submit(world, "owner", .gpu = 2);
    assert_decides(world, "");
}

static void a_job_on_a_drained_device_is_not_worth_preempting(void **state)
{
    auto_world struct world *world = two_queues(2, "gpu=2");

    run(world, "other", .gpu = 1);
    run(world, "other", .gpu = 1);
    set_drained(world, "gpu1", true);
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "3<1");
}

static void a_pinned_device_is_taken_only_from_a_borrower(void **state)
{
    auto_world struct world *world = two_queues(3, "gpu=2");

    for (int i = 0; i < 3; i++)
        run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 1, .pin = "gpu0");
    submit(world, "owner", .gpu = 1, .pin = "gpu1");
    assert_decides(world, "5<2");
    finish(world, 2);
    assert_decides(world, "5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_youngest_borrower_goes_and_gets_its_place_back),
        cmocka_unit_test(nothing_is_preempted_unless_that_is_configured),
        cmocka_unit_test(one_older_job_goes_rather_than_two_younger),
        cmocka_unit_test(a_job_within_its_guarantee_stays_though_it_alone_would_do),
        cmocka_unit_test(a_job_that_would_borrow_preempts_nobody),
        cmocka_unit_test(nobody_goes_unless_the_claimant_can_then_start),
        cmocka_unit_test(borrowers_also_give_up_what_no_queue_is_guaranteed),
        cmocka_unit_test(a_job_that_is_already_ending_spares_the_others),
        cmocka_unit_test(a_long_grace_of_its_own_does_not_shelter_a_borrower),
        cmocka_unit_test(a_child_reclaims_its_parents_guarantee_from_outsiders),
        cmocka_unit_test(under_a_parents_maximum_only_a_sibling_can_make_room),
        cmocka_unit_test(a_queues_own_guarantee_outranks_a_siblings_claim_on_their_parents),
        cmocka_unit_test(jobs_that_borrow_from_each_other_do_not_preempt_in_a_ring),
        cmocka_unit_test(a_job_that_may_not_borrow_is_safe_when_its_guarantee_shrinks),
        cmocka_unit_test(a_job_on_a_drained_device_is_not_worth_preempting),
        cmocka_unit_test(a_pinned_device_is_taken_only_from_a_borrower),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
