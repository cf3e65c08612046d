/* Parts of GPUs, and GPUs that are booked. */
#include "base/cleanup.h"
#include "world.h"

static void sharers_are_packed_onto_the_fullest_gpu_that_has_room(void **state)
{
    auto_world struct world *world = world_sharing(3);

    assert_holds(world, run(world, .share = 500), "gpu0");
    assert_holds(world, run(world, .share = 700), "gpu1");
    assert_holds(world, run(world, .share = 300), "gpu1");
    assert_holds(world, run(world, .gpu = 1), "gpu2");
    assert_holds(world, run(world, .share = 500), "gpu0");
}

static void parts_that_are_free_on_different_gpus_do_not_add_up(void **state)
{
    auto_world struct world *world = world_sharing(2);

    run(world, .share = 600);
    run(world, .share = 600);
    submit(world, .share = 600);
    assert_decides(world, "");
    assert_waits_because(world, 3,
                         "needs 0.6 gpu, 0 of 2 free; gpu0 is held by job 1; gpu1 is held by job 2");
}

static void a_queue_is_charged_the_fraction(void **state)
{
    auto_world struct world *world = world_sharing(3);

    add_queue(world, "half", "50%", "gpu=1");
    for (int i = 0; i < 5; i++)
        submit(world, .share = 250);
    assert_decides(world, "1 2 3 4");
    assert_int_equal(queue_status(world, "half").guarantee[GPU_INDEX], WHOLE_DEVICE);
    assert_waits_because(
        world, 5, "queue half has a maximum of 1 gpu; it needs 0.25, with 1 in use; held by job 1, 2, 3, 4");
}

static void a_stream_of_sharers_does_not_starve_a_whole_job(void **state)
{
    auto_world struct world *world = world_sharing(2);

    run(world, .share = 600);
    run(world, .share = 500);
    submit(world, .gpu = 1);
    submit(world, .share = 400);
    submit(world, .share = 400);
    assert_decides(world, "4");
    assert_holds(world, 4, "gpu0");
    finish(world, 2);
    assert_decides(world, "3");
    assert_holds(world, 3, "gpu1");
}

static void a_claim_clears_one_gpu_of_all_its_sharers(void **state)
{
    auto_world struct world *world = world_sharing(2);

    set_grace(world, 30);
    add_queue(world, "owner", "gpu=2", NULL);
    add_queue(world, "other", "gpu=0", NULL);
    for (const char *gpu = "00101"; *gpu; gpu++)
        run(world, "other", .share = 200, .pin = *gpu == '0' ? "gpu0" : "gpu1");
    submit(world, "owner", .gpu = 1);
    assert_decides(world, "6<5,3");
    finish(world, 5);
    assert_decides(world, "");
    finish(world, 3);
    assert_decides(world, "6");
}

static void a_claim_for_a_part_preempts_no_more_than_it_needs(void **state)
{
    auto_world struct world *world = world_sharing(1);

    set_grace(world, 30);
    add_queue(world, "owner", "gpu=1", NULL);
    add_queue(world, "other", "gpu=0", NULL);
    for (int i = 0; i < 4; i++)
        run(world, "other", .share = 250);
    submit(world, "owner", .share = 400);
    assert_decides(world, "5<4,3");
}

static void a_booked_gpu_takes_only_jobs_that_end_in_time(void **state)
{
    auto_world struct world *world = world_sharing(2);
    struct booking booking = {99, 0, world->now_usec + SECONDS(100), world->now_usec + SECONDS(200)};

    buffer_append(&machine_device(&world->machine, "gpu0")->bookings, &booking, sizeof booking);
    submit(world, .gpu = 2);
    submit(world, .gpu = 1, .seconds = 95);
    submit(world, .gpu = 1, .seconds = 95);
    submit(world, .gpu = 1, .seconds = 80);
    assert_decides(world, "2 4");
    assert_holds(world, 2, "gpu1");
    assert_holds(world, 4, "gpu0");

    auto_buffer struct buffer reason = {0};
    explain(world, 1, &reason);
    assert_contains(reason.data, "gpu0 is booked by job 99 from 19");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sharers_are_packed_onto_the_fullest_gpu_that_has_room),
        cmocka_unit_test(parts_that_are_free_on_different_gpus_do_not_add_up),
        cmocka_unit_test(a_queue_is_charged_the_fraction),
        cmocka_unit_test(a_stream_of_sharers_does_not_starve_a_whole_job),
        cmocka_unit_test(a_claim_clears_one_gpu_of_all_its_sharers),
        cmocka_unit_test(a_claim_for_a_part_preempts_no_more_than_it_needs),
        cmocka_unit_test(a_booked_gpu_takes_only_jobs_that_end_in_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
