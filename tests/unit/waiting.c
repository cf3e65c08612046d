/* What holds a job up, what it keeps meanwhile, and how that is explained. */
#include "sched/explain.h"
#include "world.h"

static void a_large_job_is_passed_only_with_what_it_leaves(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    run(world, .gpu = 1);
    submit(world, .gpu = 4, .vcores = 6);
    submit(world, .gpu = 1);
    submit(world, .vcores = 2);
    submit(world, .vcores = 1);
    assert_decides(world, "4");
    assert_waits_because(world, 2, "needs 4 gpu, 3 of 4 free; held by job 1");
    assert_waits_because(world, 3, "needs 1 gpu; what is free is kept for job 2, which goes first");
    assert_waits_because(world, 5, "needs 1 vcores; what is free is kept for job 2, which goes first");

    finish(world, 1);
    assert_decides(world, "2");
}

static void a_backlog_for_one_resource_does_not_tie_up_another(void **state)
{
    auto_world struct world *world = world_new(1, 0);

    run(world, .gpu = 1);
    for (uid_t uid = 0; uid < 4; uid++)
        submit(world, .gpu = 1, .vcores = 4, .uid = uid);
    run(world, .vcores = 4);
}

static void a_job_that_needs_a_drained_device_holds_nobody_up(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    set_drained(world, "gpu0", true);
    submit(world, .gpu = 4);
    submit(world, .gpu = 1, .pin = "gpu0");
    run(world, .gpu = 3);
    assert_waits_because(world, 1, "needs 4 gpu, 3 in service; gpu0 is drained (fan)");
    assert_waits_because(world, 2, "gpu0 is drained (fan)");
}

static void a_job_waiting_for_one_device_keeps_only_that(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    submit(world, .gpu = 1, .pin = "gpu1");
    submit(world, .gpu = 1, .pin = "gpu1");
    submit(world, .gpu = 3);
    assert_decides(world, "1 3");
    assert_waits_because(world, 2, "needs gpu1, held by job 1");
}

static void a_job_that_guarantees_crowd_out_keeps_nothing(void **state)
{
    auto_world struct world *world = world_new(8, 0);

    add_queue(world, "team", "gpu=4", NULL);
    add_queue(world, "team.a", NULL, NULL);
    add_queue(world, "guest", NULL, NULL);
    run(world, "team.a", .gpu = 4);
    submit(world, "guest", .gpu = 6);
    run(world, "guest", .gpu = 1);
}

static void a_maximum_holds_up_only_its_own_queue(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "team", NULL, "gpu=2");
    add_queue(world, "team.a", NULL, NULL);
    add_queue(world, "other", NULL, NULL);
    run(world, "team.a", .gpu = 1);
    submit(world, "team.a", .gpu = 2);
    run(world, "other", .gpu = 3);
    assert_waits_because(world, 2,
                         "queue team has a maximum of 2 gpu; it needs 2, with 1 in use; held by job 1");
}

static void a_user_limit_holds_up_only_that_user(void **state)
{
    auto_world struct world *world = world_new(8, 0);

    set_shares(&add_queue(world, "a", "gpu=3", NULL)->user_limit, "50%");
    run(world, .gpu = 2, .vcores = WORLD_VCORES, .uid = 1);
    submit(world, .gpu = 1, .uid = 1);
    run(world, .gpu = 2, .uid = 2);
    assert_waits_because(world, 2,
                         "queue a allows each user 2 gpu; it needs 1, with 2 in use; held by job 1");
}

static void running_jobs_are_limited_by_queue_and_by_user(void **state)
{
    auto_world struct world *world = world_new(4, 0);
    struct queue_spec *queue = add_queue(world, "a", NULL, NULL);

    queue->max_running = 2;
    queue->rules.user_max_running = 1;
    submit(world, .gpu = 1, .uid = 1);
    submit(world, .gpu = 1, .uid = 1);
    submit(world, .gpu = 1, .uid = 2);
    submit(world, .gpu = 1, .uid = 3);
    assert_decides(world, "1 3");
    assert_waits_because(world, 2, "queue a allows each user 1 running job; held by job 1");
    assert_waits_because(world, 4, "queue a has a maximum of 2 running jobs; held by job 1, 3");
}

static void a_job_that_may_not_borrow_waits_for_its_guarantee(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "a", "gpu=2", NULL);
    run(world, .gpu = 1);
    submit(world, .gpu = 2, .no_borrow = true);
    submit(world, .gpu = 1);
    assert_decides(world, "");
    assert_waits_because(
        world, 2,
        "it may not borrow, and queue a is guaranteed 2 gpu; it needs 2, with 1 in use; held by job 1");
    finish(world, 1);
    assert_decides(world, "2 3");
}

static void a_job_whose_client_is_away_keeps_its_place(void **state)
{
    auto_world struct world *world = world_new(1, 0);

    job_with_id(world, submit(world, .gpu = 1))->ticket.absent = true;
    submit(world, .gpu = 1);
    assert_decides(world, "");
    assert_waits_because(world, 1, "its client has not reconnected since the daemon restarted");
    assert_waits_because(world, 2, "behind job 1");
}

static void a_running_job_grows_only_into_what_nobody_waits_for(void **state)
{
    auto_world struct world *world = world_new(3, 0);
    const struct ticket *ticket = &job_with_id(world, run(world, .gpu = 1))->ticket;
    auto_buffer struct buffer devices = {0}, why_not = {0};
    auto_request struct request extra = {0};

    request_set_amount(&extra, GPU_INDEX, 1);
    assert_true(explain_growth(world->scheduler, ticket, &extra, world->now_usec, &devices, &why_not));
    assert_string_equal(buffer_text(&devices), "gpu1");

    submit(world, .gpu = 3);
    assert_false(explain_growth(world->scheduler, ticket, &extra, world->now_usec, &devices, &why_not));
    assert_contains(buffer_text(&why_not), "kept for job 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_job_is_passed_only_with_what_it_leaves),
        cmocka_unit_test(a_backlog_for_one_resource_does_not_tie_up_another),
        cmocka_unit_test(a_job_that_needs_a_drained_device_holds_nobody_up),
        cmocka_unit_test(a_job_waiting_for_one_device_keeps_only_that),
        cmocka_unit_test(a_job_that_guarantees_crowd_out_keeps_nothing),
        cmocka_unit_test(a_maximum_holds_up_only_its_own_queue),
        cmocka_unit_test(a_user_limit_holds_up_only_that_user),
        cmocka_unit_test(running_jobs_are_limited_by_queue_and_by_user),
        cmocka_unit_test(a_job_that_may_not_borrow_waits_for_its_guarantee),
        cmocka_unit_test(a_job_whose_client_is_away_keeps_its_place),
        cmocka_unit_test(a_running_job_grows_only_into_what_nobody_waits_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
