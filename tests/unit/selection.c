/* Jobs that cannot take just any device. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "model/condition.h"
#include "world.h"

/* Each letter is one GPU's value of the attribute, and '-' none. */
static struct world *gpus_with(const char *name, const char *letters)
{
    struct world *world = world_new((unsigned)strlen(letters), 0);

    for (size_t i = 0; letters[i]; i++) {
        auto_free char *id = must_format("gpu%zu", i);

        if (letters[i] != '-')
            set_attribute(world, id, name, (char[]){letters[i], '\0'});
    }
    return world;
}

static void a_model_is_matched_by_whole_words(void **state)
{
    static const struct {
        const char *model, *condition;
        bool fits;
    } cases[] = {
        {"NVIDIA A100-SXM4-80GB", "model=a100", true},
        {"NVIDIA A100-SXM4-80GB", " Model = A100 SXM4 ", true},
        {"NVIDIA A100-SXM4-80GB", "model=A10", false},
        {"NVIDIA A100-SXM4-80GB", "model=100", false},
        {"NVIDIA A10G", "model=A10", false},
        {"GeForce RTX 3090", "model=rtx3090", true},
        {"Tesla T4", "model=A100 | T4", true},
        {"Tesla T4", "model!=T4", false},
        {"Tesla T4", "model!=A100|V100", true},
        {"Tesla T4", "model=-", false},
        {"xilinx_u280_gen3x16", "GPUs:model=U280", true},
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        auto_world struct world *world = world_new(1, 0);

        set_attribute(world, "gpu0", "model", cases[i].model);
        if ((submit(world, .gpu = 1, .with = cases[i].condition) != 0) != cases[i].fits)
            fail_msg("%s, %s: %s", cases[i].model, cases[i].condition, world->err.message);
    }
}

static void a_job_waiting_for_one_model_keeps_only_that(void **state)
{
    auto_world struct world *world = gpus_with("model", "ttaa");

    assert_holds(world, run(world, .gpu = 1, .with = "model=a"), "gpu2");
    submit(world, .gpu = 2, .with = "model=a");
    for (int i = 0; i < 3; i++)
        submit(world, .gpu = 1);
    assert_decides(world, "3 4");
    assert_holds(world, 4, "gpu1");
    assert_waits_because(world, 2, "needs 2 gpu with model=a, 1 of 2 free; gpu2 is held by job 1");
    assert_waits_because(world, 5, "needs 1 gpu; what is free is kept for job 2, which goes first");

    finish(world, 1);
    assert_decides(world, "2");
    assert_holds(world, 2, "gpu2,gpu3");
}

static void a_job_that_takes_any_spares_what_a_later_one_needs(void **state)
{
    auto_world struct world *world = gpus_with("model", "at");

    submit(world, .gpu = 1);
    submit(world, .gpu = 1, .with = "model=a");
    assert_decides(world, "1 2");
    assert_holds(world, 1, "gpu1");
}

static void a_job_whose_matches_are_out_of_service_holds_nobody_up(void **state)
{
    auto_world struct world *world = gpus_with("model", "aat");

    set_drained(world, "gpu0", true);
    submit(world, .gpu = 2, .with = "model=a");
    run(world, .gpu = 2);
    assert_waits_because(world, 1, "needs 2 gpu with model=a, 1 of 2 in service; gpu0 is drained (fan)");
}

static void a_condition_that_every_device_meets_still_allows_backfill(void **state)
{
    auto_world struct world *world = gpus_with("model", "aa");

    run(world, .gpu = 1, .seconds = 100);
    submit(world, .gpu = 2, .with = "model=a");
    submit(world, .gpu = 1, .seconds = 10);
    assert_decides(world, "3");
}

static void a_job_never_gets_devices_of_two_vendors(void **state)
{
    auto_world struct world *world = gpus_with("vendor", "nana");

    assert_int_equal(submit(world, .gpu = 3), 0);
    assert_string_equal(world->err.message, "the job asks for 3 gpu of one kind, but this machine has 2");
    assert_holds(world, run(world, .gpu = 2, .pin = "gpu3"), "gpu1,gpu3");
    finish(world, 1);

    run(world, .gpu = 1, .pin = "gpu0");
    run(world, .gpu = 1, .pin = "gpu1");
    submit(world, .gpu = 2);
    assert_decides(world, "");
    finish(world, 3);
    assert_decides(world, "4");
    assert_holds(world, 4, "gpu1,gpu3");
}

static void partitions_go_only_to_those_who_ask_or_when_there_is_nothing_else(void **state)
{
    auto_world struct world *mixed = gpus_with("partition", "ss-"), *parts = gpus_with("partition", "ss");

    assert_holds(mixed, run(mixed, .gpu = 1), "gpu2");
    submit(mixed, .gpu = 1);
    assert_holds(mixed, run(mixed, .gpu = 1, .with = "partition=*"), "gpu0");
    assert_waits_because(mixed, 2, "needs 1 gpu that is whole, 0 of 1 free; gpu2 is held by job 1");
    assert_holds(parts, run(parts, .gpu = 1), "gpu0");
}

static void a_claim_preempts_the_borrower_that_has_its_model(void **state)
{
    auto_world struct world *world = gpus_with("model", "att");

    set_grace(world, 30);
    add_queue(world, "owner", "gpu=2", NULL);
    add_queue(world, "other", "gpu=0", NULL);
    run(world, "other", .gpu = 1);
    run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 1, .with = "model=a");
    assert_decides(world, "3<1");
    finish(world, 1);
    assert_decides(world, "3 1");
    assert_holds(world, 3, "gpu0");
}

static void nobody_is_preempted_for_a_model_that_is_held_by_right(void **state)
{
    auto_world struct world *world = gpus_with("model", "at");

    set_grace(world, 30);
    add_queue(world, "owner", "gpu=1", NULL);
    add_queue(world, "other", "gpu=1", NULL);
    run(world, "other", .gpu = 1);
    submit(world, "owner", .gpu = 1, .with = "model=a");
    assert_decides(world, "");
}

static unsigned draw(uint64_t *seed, unsigned bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*seed >> 33) % bound;
}

static void check_grants(const struct world *world)
{
    WORLD_FOREACH_JOB(job, world) {
        if (job->job.state != ALLOT_RUNNING)
            continue;
        assert_int_equal(strings_count(&job->job.devices),
                         (request_amount(&job->job.request, GPU_INDEX) + WHOLE_DEVICE - 1) / WHOLE_DEVICE);
        STRINGS_FOREACH(id, &job->job.devices) {
            const struct device *device = machine_device(&world->machine, id);

            assert_true(request_accepts(&world->machine, &job->job.request, device));
            assert_true(devices_are_alike(device, machine_device(&world->machine, job->job.devices.data)));
        }
    }
}

/* Returns whether there was one. Those that were preempted go first. */
static bool finish_any(struct world *world, uint64_t *seed)
{
    const struct world_job *chosen = NULL;
    unsigned seen = 0;

    WORLD_FOREACH_JOB(job, world)
        if (job->job.state == ALLOT_RUNNING && !(chosen && chosen->is_leaving) &&
            (job->is_leaving || draw(seed, ++seen) == 0))
            chosen = job;
    if (chosen)
        finish(world, chosen->job.id);
    return chosen != NULL;
}

static void random_jobs_get_what_they_asked_for_and_all_run(void **state)
{
    static const char *const conditions[] = {NULL, NULL, "model=a", "model!=a", "model=a|b", "vendor=n"};
    static const char *const pins[] = {"gpu0", "gpu5", NULL, NULL, NULL, NULL, NULL, NULL};

    for (uint64_t first_seed = 0; first_seed < 500; first_seed++) {
        auto_world struct world *world = gpus_with("model", "aabbbccc");
        auto_buffer struct buffer decisions = {0};
        uint64_t seed = first_seed;

        world->machine.resources[GPU_INDEX].unit = WHOLE_DEVICE;
        MACHINE_FOREACH_DEVICE(device, &world->machine)
            set_attribute(world, device->id, "vendor", first_seed % 3 && draw(&seed, 3) == 0 ? "m" : "n");
        if (first_seed % 2)
            set_grace(world, 30);
        add_queue(world, "left", "gpu=3", NULL);
        add_queue(world, "right", "gpu=5", NULL);

        for (int step = 0; step < 200 || world->jobs; step++) {
            if (step < 200 && draw(&seed, 2))
                submit(world, draw(&seed, 2) ? "left" : "right", .gpu = 1 + draw(&seed, 3),
                       .uid = draw(&seed, 2), .with = conditions[draw(&seed, ELEMENTS(conditions))],
                       .pin = pins[draw(&seed, ELEMENTS(pins))],
                       .share = first_seed % 5 > 1 && draw(&seed, 2) ? 100 * (1 + draw(&seed, 9)) : 0,
                       .seconds = draw(&seed, 2) * 1000);
            else if (!finish_any(world, &seed) && world->jobs)
                fail_msg("seed %zu: job %zu waits on an idle machine", first_seed, world->jobs->job.id);
            world->now_usec += SECONDS(1);
            settle(world, &decisions);
            check_grants(world);
            assert_true(step < 2000);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_is_matched_by_whole_words),
        cmocka_unit_test(a_job_waiting_for_one_model_keeps_only_that),
        cmocka_unit_test(a_job_that_takes_any_spares_what_a_later_one_needs),
        cmocka_unit_test(a_job_whose_matches_are_out_of_service_holds_nobody_up),
        cmocka_unit_test(a_condition_that_every_device_meets_still_allows_backfill),
        cmocka_unit_test(a_job_never_gets_devices_of_two_vendors),
        cmocka_unit_test(partitions_go_only_to_those_who_ask_or_when_there_is_nothing_else),
        cmocka_unit_test(a_claim_preempts_the_borrower_that_has_its_model),
        cmocka_unit_test(nobody_is_preempted_for_a_model_that_is_held_by_right),
        cmocka_unit_test(random_jobs_get_what_they_asked_for_and_all_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
