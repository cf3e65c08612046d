/* Which card a job gets, and which job a card gets, so that fewer are programmed. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "world.h"

#include <inttypes.h>

/* Each letter is the bitstream of one card, and '-' a blank one. */
static struct world *cards_holding(const char *letters)
{
    struct world *world = world_new(0, (unsigned)strlen(letters));

    for (size_t i = 0; letters[i]; i++) {
        auto_free char *id = must_format("fpga%zu", i);

        set_bitstream(world, id, letters[i] == '-' ? NULL : (char[]){letters[i], '\0'});
    }
    return world;
}

static void cards_that_hold_it_come_first_and_then_blank_ones(void **state)
{
    auto_world struct world *world = cards_holding("b-aaa-");

    assert_holds(world, run(world, .fpga = 2, .bitstream = "a"), "fpga2,fpga3");
    assert_holds(world, run(world, .fpga = 2, .bitstream = "a"), "fpga1,fpga4");
    assert_holds(world, run(world, .fpga = 1), "fpga5");
    assert_int_equal(world->n_programmings, 1);
}

static void the_card_that_waiting_jobs_want_least_is_overwritten(void **state)
{
    auto_world struct world *world = cards_holding("abc");

    submit(world, .fpga = 1, .bitstream = "x");
    submit(world, .fpga = 3, .bitstream = "a");
    submit(world, .fpga = 3, .bitstream = "c");
    assert_decides(world, "1");
    assert_holds(world, 1, "fpga1");
}

static void with_nothing_waiting_recent_use_decides_and_a_second_copy_goes_first(void **state)
{
    auto_world struct world *world = cards_holding("aabc");

    for (const char *name = "aaabbc"; *name; name++)
        finish(world, run(world, .fpga = 1, .bitstream = (char[]){*name, '\0'}));
    assert_holds(world, run(world, .fpga = 1, .bitstream = "x"), "fpga0");
    assert_holds(world, run(world, .fpga = 1, .bitstream = "y"), "fpga3");
}

static void a_later_job_goes_first_if_its_bitstream_is_loaded(void **state)
{
    auto_world struct world *world = cards_holding("a");

    submit(world, .fpga = 1, .bitstream = "b");
    submit(world, .fpga = 1, .bitstream = "a", .uid = 7);
    submit(world, .fpga = 1, .bitstream = "a");
    assert_decides(world, "2");
    finish(world, 2);
    assert_decides(world, "3");
    finish(world, 3);
    assert_decides(world, "1");
}

static void it_passes_no_other_queue_priority_or_user_of_a_fair_queue(void **state)
{
    for (int kind = 0; kind < 3; kind++) {
        auto_world struct world *world = cards_holding("a");

        add_queue(world, "other", NULL, NULL);
        add_queue(world, "own", NULL, NULL)->rules.order = kind == 1 ? ORDER_PRIORITY : ORDER_FAIR;
        submit(world, "own", .fpga = 1, .bitstream = "b", .priority = kind == 1);
        submit(world, kind == 0 ? "other" : "own", .fpga = 1, .bitstream = "a", .uid = kind == 2);
        assert_decides(world, "1");
    }
}

/* How many jobs of an endless stream go before the first job does. */
static unsigned count_passes(uint64_t reorder_seconds, uint64_t job_seconds, uint64_t patience_seconds)
{
    auto_world struct world *world = cards_holding("a");
    auto_buffer struct buffer decisions = {0};

    add_queue(world, "only", NULL, NULL)->rules.reorder_usec = SECONDS(reorder_seconds);
    submit(world, .fpga = 1, .bitstream = "b", .patience_seconds = patience_seconds);
    for (unsigned passes = 0;; passes++) {
        uint64_t rival = submit(world, .fpga = 1, .bitstream = "a");

        settle(world, &decisions);
        if (job_with_id(world, 1)->job.state == ALLOT_RUNNING)
            return passes;
        world->now_usec += SECONDS(job_seconds);
        finish(world, rival);
    }
}

static void a_job_is_passed_only_so_often_and_for_so_long(void **state)
{
    assert_int_equal(count_passes(900, 1, 0), 128);
    assert_int_equal(count_passes(900, 100, 0), 9);
    assert_int_equal(count_passes(900, 100, 400), 2);
    assert_int_equal(count_passes(0, 1, 0), 0);
}

static void the_time_for_which_a_job_is_passed_counts_from_its_turn(void **state)
{
    auto_world struct world *world = cards_holding("a");

    add_queue(world, "only", NULL, NULL)->rules.reorder_usec = SECONDS(900);
    for (const char *name = "bcabb"; *name; name++)
        submit(world, .fpga = 1, .bitstream = (char[]){*name, '\0'}, .uid = (uid_t)*name);
    assert_decides(world, "3");
    world->now_usec += SECONDS(2000);
    finish(world, 3);

    /* Job 2 was passed long ago, but its turn comes only now. */
    assert_decides(world, "1");
    world->now_usec += SECONDS(100);
    finish(world, 1);
    assert_decides(world, "4");
    world->now_usec += SECONDS(800);
    finish(world, 4);
    assert_decides(world, "2");
}

static void the_later_a_job_is_the_nearer_must_be_the_one_that_passes_it(void **state)
{
    for (uint64_t late_seconds = 100; late_seconds <= 800; late_seconds += 700) {
        auto_world struct world *world = cards_holding("a");

        add_queue(world, "only", NULL, NULL)->rules.reorder_usec = SECONDS(900);
        for (uint64_t id = 1; id <= 50; id++)
            submit(world, .fpga = 1, .bitstream = id == 2 || id == 50 ? "a" : "b");
        assert_decides(world, "2");
        world->now_usec += SECONDS(late_seconds);
        finish(world, 2);
        assert_decides(world, late_seconds == 100 ? "50" : "1");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cards_that_hold_it_come_first_and_then_blank_ones),
        cmocka_unit_test(the_card_that_waiting_jobs_want_least_is_overwritten),
        cmocka_unit_test(with_nothing_waiting_recent_use_decides_and_a_second_copy_goes_first),
        cmocka_unit_test(a_later_job_goes_first_if_its_bitstream_is_loaded),
        cmocka_unit_test(it_passes_no_other_queue_priority_or_user_of_a_fair_queue),
        cmocka_unit_test(a_job_is_passed_only_so_often_and_for_so_long),
        cmocka_unit_test(the_time_for_which_a_job_is_passed_counts_from_its_turn),
        cmocka_unit_test(the_later_a_job_is_the_nearer_must_be_the_one_that_passes_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
