/* The scheduler and the ledger together, with no daemon. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "ledger/ledger.h"
#include "sched/explain.h"
#include "unit.h"

#define GPUS 4
#define VCORES 8
#define JOBS_MAX 400

struct world {
    struct machine machine;
    struct queue queue;
    size_t gpu;
    struct job jobs[JOBS_MAX + 1]; /* by id */
    struct ticket tickets[JOBS_MAX + 1];
    uint64_t last_id;
};

static int make_world(void **state)
{
    struct world *world = *state = must_calloc(1, sizeof *world);

    machine_init(&world->machine, VCORES, 1024);
    world->gpu = (size_t)machine_ensure_resource(&world->machine, RESOURCE_GPU);
    world->machine.resources[world->gpu].of_devices = true;
    for (int i = 0; i < GPUS; i++) {
        auto_free char *id = must_format("gpu%d", i);
        struct device *device = machine_append_device(&world->machine, id);

        device->resource = world->gpu;
        device->health = HEALTH_OK;
    }
    return 0;
}

static int free_world(void **state)
{
    struct world *world = *state;

    for (uint64_t id = 1; id <= world->last_id; id++)
        queue_remove(&world->queue, &world->tickets[id]);
    for (uint64_t id = 1; id <= world->last_id; id++)
        job_done(&world->jobs[id]);
    machine_done(&world->machine);
    free(world);
    return 0;
}

static uint64_t submit(struct world *world, uint64_t gpus, uint64_t vcores, const char *pin)
{
    uint64_t id = ++world->last_id;
    struct job *job = &world->jobs[id];

    job->id = id;
    request_set_amount(&job->request, world->gpu, gpus);
    request_set_amount(&job->request, VCORES_INDEX, vcores);
    if (pin)
        strings_add(&job->request.pins, pin);
    world->tickets[id].job = job;
    queue_add(&world->queue, &world->machine, &world->tickets[id]);
    return id;
}

/* The id of the job that started, or 0. */
static uint64_t start_next(struct world *world)
{
    auto_buffer struct buffer devices = {0};
    struct ticket *ticket = queue_next(&world->queue, &world->machine, &devices);
    if (!ticket)
        return 0;

    struct job *job = &world->jobs[ticket->job->id];
    assert_int_equal(strings_count(&devices), request_amount(&job->request, world->gpu));
    STRINGS_FOREACH(id, &devices)
        assert_true(device_is_free(machine_device(&world->machine, id)));
    STRINGS_FOREACH(pin, &job->request.pins)
        assert_true(strings_contain(&devices, pin));

    queue_remove(&world->queue, ticket);
    ledger_charge(&world->machine, &job->request);
    ledger_take(&world->machine, job, &devices);
    assert_true(world->machine.resources[VCORES_INDEX].used <= VCORES);
    buffer_assign(&job->devices, devices.data, devices.size);
    job->state = ALLOT_RUNNING;
    return job->id;
}

static void finish(struct world *world, uint64_t id)
{
    struct job *job = &world->jobs[id];

    ledger_refund(&world->machine, &job->request);
    ledger_give_back(&world->machine, job, &job->devices);
    job->state = ALLOT_DONE;
}

static void assert_waits_because(struct world *world, uint64_t id, const char *expected)
{
    struct obstacle obstacle = queue_obstacle(&world->queue, &world->machine, &world->tickets[id]);
    auto_buffer struct buffer text = {0};

    explain_obstacle(&world->machine, &obstacle, &text);
    assert_string_equal(buffer_text(&text), expected);
}

static void a_large_job_is_passed_only_with_what_it_leaves(void **state)
{
    struct world *world = *state;

    submit(world, 1, 0, NULL);
    assert_int_equal(start_next(world), 1);
    submit(world, GPUS, 6, NULL);
    submit(world, 1, 0, NULL);
    submit(world, 0, 2, NULL);
    submit(world, 0, 1, NULL);
    assert_int_equal(start_next(world), 4);
    assert_int_equal(start_next(world), 0);
    assert_waits_because(world, 2, "needs 4 gpu, 3 of 4 free; held by job 1");
    assert_waits_because(world, 3, "needs 1 gpu; what is free is kept for job 2, which came first");
    assert_waits_because(world, 5, "needs 1 vcores; what is free is kept for job 2, which came first");

    finish(world, 1);
    assert_int_equal(start_next(world), 2);
    assert_int_equal(start_next(world), 0);
}

static void a_job_that_needs_a_drained_device_holds_nobody_up(void **state)
{
    struct world *world = *state;

    text_assign(&machine_device(&world->machine, "gpu0")->drain_reason, "fan");
    submit(world, GPUS, 0, NULL);
    submit(world, 1, 0, "gpu0");
    submit(world, GPUS - 1, 0, NULL);
    assert_int_equal(start_next(world), 3);
    assert_waits_because(world, 1, "needs 4 gpu, 3 in service; gpu0 is drained (fan)");
    assert_waits_because(world, 2, "gpu0 is drained (fan)");
}

static void a_job_waiting_for_one_device_keeps_only_that(void **state)
{
    struct world *world = *state;

    submit(world, 1, 0, "gpu1");
    submit(world, 1, 0, "gpu1");
    submit(world, GPUS - 1, 0, NULL);
    assert_int_equal(start_next(world), 1);
    assert_int_equal(start_next(world), 3);
    assert_waits_because(world, 2, "needs gpu1, held by job 1");
}

static void a_job_that_returns_gets_its_old_place(void **state)
{
    struct world *world = *state;

    for (int i = 0; i < 3; i++)
        submit(world, 1, 0, NULL);
    for (uint64_t id = 2; id >= 1; id--) {
        queue_remove(&world->queue, &world->tickets[id]);
        queue_add(&world->queue, &world->machine, &world->tickets[id]);
    }
    for (uint64_t id = 1; id <= 3; id++)
        assert_int_equal(start_next(world), id);
}

static uint64_t oldest_in(const struct world *world, enum allot_state state, uint64_t after)
{
    for (uint64_t id = after + 1; id <= world->last_id; id++)
        if (world->jobs[id].state == state)
            return id;
    return 0;
}

/* Once a job is the oldest, it starts no later than the last of the jobs that were running then ends, however
 * many arrive meanwhile; and every job runs in the end. */
static void play_random_workload(struct world *world, unsigned seed)
{
    static const char *const pins[] = {"gpu0", "gpu3", NULL, NULL, NULL, NULL};
    uint64_t oldest = 0, round = 0, oldest_since = 0, started_in[JOBS_MAX + 1] = {0};

    while (world->last_id < JOBS_MAX || oldest_in(world, ALLOT_WAITING, 0)) {
        round++;
        for (int n = rand_r(&seed) % 3; n > 0 && world->last_id < JOBS_MAX; n--) {
            uint64_t gpus = (uint64_t)rand_r(&seed) % (GPUS + 1), vcores = (uint64_t)rand_r(&seed) % 2;
            vcores *= (uint64_t)rand_r(&seed) % (VCORES + 1);
            submit(world, gpus, vcores, gpus ? pins[(size_t)rand_r(&seed) % ELEMENTS(pins)] : NULL);
        }
        for (uint64_t id; (id = start_next(world));)
            started_in[id] = round;

        if (oldest != oldest_in(world, ALLOT_WAITING, 0)) {
            oldest = oldest_in(world, ALLOT_WAITING, 0);
            oldest_since = round;
        }
        bool is_excused = !oldest;
        for (uint64_t id = 0; (id = oldest_in(world, ALLOT_RUNNING, id));) {
            is_excused |= started_in[id] <= oldest_since;
            if (rand_r(&seed) % 3 == 0)
                finish(world, id);
        }
        assert_true(is_excused);
    }
}

static void random_workloads_starve_no_job(void **state)
{
    for (unsigned seed = 1; seed <= 200; seed++) {
        make_world(state);
        play_random_workload(*state, seed);
        free_world(state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_large_job_is_passed_only_with_what_it_leaves, make_world,
                                        free_world),
        cmocka_unit_test_setup_teardown(a_job_that_needs_a_drained_device_holds_nobody_up, make_world,
                                        free_world),
        cmocka_unit_test_setup_teardown(a_job_waiting_for_one_device_keeps_only_that, make_world, free_world),
        cmocka_unit_test_setup_teardown(a_job_that_returns_gets_its_old_place, make_world, free_world),
        cmocka_unit_test(random_workloads_starve_no_job),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
