/* Who goes next, among queues and inside one. */
#include "world.h"

static void jobs_within_a_guarantee_go_before_older_borrowers(void **state)
{
    auto_world struct world *world = world_new(2, 0);

    add_queue(world, "owner", "gpu=2", NULL);
    add_queue(world, "guest", NULL, NULL);
    submit(world, "guest", .gpu = 1);
    submit(world, "owner", .gpu = 1);
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "2 3");
}

static void a_parents_guarantee_goes_to_its_children_first(void **state)
{
    auto_world struct world *world = world_new(2, 0);

    add_queue(world, "guest", NULL, NULL);
    add_queue(world, "team", "gpu=2", NULL);
    add_queue(world, "team.idle", "gpu=2", NULL);
    add_queue(world, "team.busy", NULL, NULL);
    submit(world, "guest", .gpu = 1);
    submit(world, "team.busy", .gpu = 2);
    assert_decides(world, "2");
}

static void what_is_idle_is_lent_in_proportion_to_guarantees(void **state)
{
    auto_world struct world *world = world_new(9, 0);

    add_queue(world, "small", "gpu=1", NULL);
    add_queue(world, "large", "gpu=2", NULL);
    for (int i = 0; i < 18; i++)
        submit(world, i < 9 ? "small" : "large", .gpu = 1);
    assert_decides(world, "1 10 11 2 12 13 3 14 15");
}

static void the_dominant_resource_sets_a_queues_share(void **state)
{
    auto_world struct world *world = world_new(8, 0);

    add_queue(world, "a", "gpu=1", NULL);
    add_queue(world, "b", "gpu=1", NULL);
    run(world, "a", .gpu = 1, .memory = WORLD_MEMORY / 2);
    run(world, "b", .gpu = 3);
    submit(world, "a", .gpu = 4);
    submit(world, "b", .gpu = 4);
    assert_decides(world, "4");
}

static void a_queue_of_long_jobs_borrows_after_one_of_short_jobs(void **state)
{
    auto_world struct world *world = world_new(3, 0);

    add_queue(world, "long", "gpu=1", NULL);
    add_queue(world, "short", "gpu=1", NULL);
    run(world, "long", .gpu = 1);
    world->now_usec += SECONDS(100 * 3600);
    scheduler_mark_leaving(world->scheduler, &job_with_id(world, 1)->ticket, world->now_usec);
    finish(world, 1);

    run(world, "long", .gpu = 1);
    run(world, "short", .gpu = 1);
    submit(world, "long", .gpu = 1);
    submit(world, "short", .gpu = 1);
    assert_decides(world, "5");
}

static void priority_counts_only_in_a_priority_queue(void **state)
{
    for (int has_priorities = 0; has_priorities <= 1; has_priorities++) {
        auto_world struct world *world = world_new(3, 0);

        add_queue(world, "a", NULL, NULL)->rules.order = has_priorities ? ORDER_PRIORITY : ORDER_FIFO;
        submit(world, .gpu = 1);
        submit(world, .gpu = 1, .priority = 5);
        submit(world, .gpu = 1, .priority = 5);
        assert_decides(world, has_priorities ? "2 3 1" : "1 2 3");
    }
}

static void fair_order_takes_users_in_turn(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "a", NULL, NULL)->rules.order = ORDER_FAIR;
    for (uid_t i = 0; i < 6; i++)
        submit(world, .gpu = 1, .uid = i / 3);
    assert_decides(world, "1 4 2 5");
}

static void fair_order_remembers_use_and_slowly_forgets_it(void **state)
{
    const uint64_t hour = SECONDS(3600);

    for (int is_long_ago = 0; is_long_ago <= 1; is_long_ago++) {
        auto_world struct world *world = world_new(2, 0);

        add_queue(world, "a", NULL, NULL)->rules.order = ORDER_FAIR;
        run(world, .gpu = 2, .uid = 1);
        world->now_usec += 10 * hour;
        finish(world, 1);
        world->now_usec += is_long_ago ? 200 * hour : 0;
        run(world, .gpu = 2, .uid = 2);
        world->now_usec += hour;
        finish(world, 2);

        submit(world, .gpu = 1, .uid = 1);
        submit(world, .gpu = 1, .uid = 2);
        assert_decides(world, is_long_ago ? "3 4" : "4 3");
    }
}

static void a_job_that_returns_gets_its_old_place(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    for (int i = 0; i < 3; i++)
        submit(world, .gpu = 1);
    for (uint64_t id = 2; id >= 1; id--) {
        scheduler_remove(world->scheduler, &job_with_id(world, id)->ticket, world->now_usec);
        scheduler_enqueue(world->scheduler, &job_with_id(world, id)->ticket);
    }
    assert_decides(world, "1 2 3");
}

static void a_job_that_is_always_passed_goes_first_in_the_end(void **state)
{
    auto_world struct world *world = world_new(1, 0);

    add_queue(world, "a", NULL, NULL)->rules.order = ORDER_PRIORITY;
    submit(world, .gpu = 1);
    for (int i = 0; i < 2 * 256; i++)
        finish(world, run(world, .gpu = 1, .priority = 1));
    submit(world, .gpu = 1, .priority = 1);
    assert_decides(world, "1");
}

static void a_later_job_backfills_only_if_it_ends_in_time(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    run(world, .gpu = 1, .seconds = 100);
    submit(world, .gpu = 4);
    submit(world, .gpu = 1);
    submit(world, .gpu = 1, .seconds = 100);
    submit(world, .gpu = 1, .seconds = 90);
    assert_decides(world, "5");
    assert_int_equal(job_with_id(world, 5)->job.passed_job, 2);
}

static void nothing_backfills_while_the_wait_is_unknown(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    run(world, .gpu = 1);
    run(world, .gpu = 1, .seconds = 100);
    submit(world, .gpu = 4);
    submit(world, .gpu = 1, .seconds = 1);
    assert_decides(world, "");
}

static void nothing_backfills_on_the_grace_of_a_job_that_is_ending(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    run(world, .gpu = 1);
    scheduler_mark_leaving(world->scheduler, &job_with_id(world, 1)->ticket, world->now_usec + SECONDS(60));
    submit(world, .gpu = 4);
    submit(world, .gpu = 1, .seconds = 30);
    assert_decides(world, "");
}

static void a_backfilled_job_does_not_delay_another_that_waits_to_backfill(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    run(world, .gpu = 1, .seconds = 1000);
    run(world, .memory = WORLD_MEMORY, .seconds = 50);
    submit(world, .gpu = 4);
    submit(world, .gpu = 3, .memory = 1, .seconds = 100);
    submit(world, .gpu = 1, .seconds = 500);
    submit(world, .gpu = 1, .seconds = 40);
    assert_decides(world, "6");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_within_a_guarantee_go_before_older_borrowers),
        cmocka_unit_test(a_parents_guarantee_goes_to_its_children_first),
        cmocka_unit_test(what_is_idle_is_lent_in_proportion_to_guarantees),
        cmocka_unit_test(the_dominant_resource_sets_a_queues_share),
        cmocka_unit_test(a_queue_of_long_jobs_borrows_after_one_of_short_jobs),
        cmocka_unit_test(priority_counts_only_in_a_priority_queue),
        cmocka_unit_test(fair_order_takes_users_in_turn),
        cmocka_unit_test(fair_order_remembers_use_and_slowly_forgets_it),
        cmocka_unit_test(a_job_that_returns_gets_its_old_place),
        cmocka_unit_test(a_job_that_is_always_passed_goes_first_in_the_end),
        cmocka_unit_test(a_later_job_backfills_only_if_it_ends_in_time),
        cmocka_unit_test(nothing_backfills_while_the_wait_is_unknown),
        cmocka_unit_test(nothing_backfills_on_the_grace_of_a_job_that_is_ending),
        cmocka_unit_test(a_backfilled_job_does_not_delay_another_that_waits_to_backfill),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
