/* Which queue a job joins, and when it is refused. */
#include "sched/admission.h"
#include "world.h"

enum {
    ALICE = 1000,
    BOB,
    STAFF
};

static void assert_refused(struct world *world, struct ask ask, const char *reason)
{
    assert_int_equal(submit_ask(world, ask), 0);
    assert_string_equal(world->err.message, reason);
}

/* `expected` is the queue, or the reason for there being none. */
static void assert_joins(struct world *world, uid_t uid, const char *wanted, const char *expected)
{
    struct identity caller = {uid, uid == BOB ? STAFF : uid};
    auto_job struct job job = {0};
    int r = admission_choose_queue(&world->policy, &caller, wanted, &job, &world->err);

    assert_string_equal(r < 0 ? world->err.message : job.queue, expected);
}

static void allow_user(struct acl *acl, uint32_t uid)
{
    acl->is_set = true;
    buffer_append(&acl->users, &uid, sizeof uid);
}

static void add_mapping(struct world *world, struct mapping rule)
{
    buffer_append(&world->policy.mappings, &rule, sizeof rule);
}

static void a_job_that_can_never_fit_is_told_which_limit(void **state)
{
    auto_world struct world *world = world_new(8, 0);

    add_queue(world, "team", "gpu=2", "gpu=6");
    set_shares(&add_queue(world, "team.a", "gpu=2", NULL)->user_limit, "gpu=4");
    assert_refused(world, (struct ask){.gpu = 9}, "the job asks for 9 gpu, but this machine has 8");
    assert_refused(world, (struct ask){.gpu = 7},
                   "the job asks for 7 gpu, but queue team has a maximum of 6 gpu");
    assert_refused(world, (struct ask){.gpu = 5},
                   "the job asks for 5 gpu, but queue team.a allows each user 4 gpu");
    assert_refused(world, (struct ask){.gpu = 3, .no_borrow = true},
                   "the job asks for 3 gpu, but it may not borrow, and queue team.a is guaranteed 2 gpu");
    run(world, .gpu = 4);
}

static void a_percentage_of_no_guarantee_does_not_limit_a_user(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "large", "90%", NULL);
    set_shares(&add_queue(world, "small", "10%", NULL)->user_limit, "100%");
    run(world, .gpu = 2);
}

static void a_queue_sets_and_caps_time_limits(void **state)
{
    auto_world struct world *world = world_new(4, 0);
    struct queue_rules *both = &add_queue(world, "both", NULL, NULL)->rules;

    both->default_time_usec = SECONDS(60);
    both->max_time_usec = add_queue(world, "capped", NULL, NULL)->rules.max_time_usec = SECONDS(3600);
    assert_int_equal(job_with_id(world, submit(world, "both", .gpu = 1))->job.time_limit_usec, SECONDS(60));
    assert_int_equal(job_with_id(world, submit(world, "capped", .gpu = 1))->job.time_limit_usec,
                     SECONDS(3600));
    assert_refused(world, (struct ask){"both", .gpu = 1, .seconds = 7200},
                   "the job asks for 2h00m, but queue both allows at most 1h00m");
}

static void a_full_or_stopped_queue_takes_no_more(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "closed", NULL, NULL)->rules.stopped = true;
    add_queue(world, "team", NULL, NULL)->max_waiting = 3;
    add_queue(world, "team.a", NULL, NULL)->rules.user_max_waiting = 2;
    assert_refused(world, (struct ask){"closed", .gpu = 1}, "queue closed is stopped, and takes no new jobs");
    submit(world, .gpu = 1, .uid = ALICE);
    submit(world, .gpu = 1, .uid = ALICE);
    assert_refused(world, (struct ask){.gpu = 1, .uid = ALICE},
                   "queue team.a allows each user 2 waiting jobs, and you have that many");
    submit(world, .gpu = 1, .uid = BOB);
    assert_refused(world, (struct ask){.gpu = 1, .uid = BOB},
                   "queue team allows 3 waiting jobs, and has that many");
    assert_decides(world, "1 2 3");
    run(world, .gpu = 1, .uid = ALICE);
}

static void an_override_beats_the_named_queue_which_beats_a_mapping(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    add_queue(world, "default", NULL, NULL);
    add_mapping(world,
                (struct mapping){{MATCH_USER, ALICE}, .queue = add_queue(world, "vision", NULL, NULL)});
    add_mapping(world,
                (struct mapping){{MATCH_GROUP, STAFF}, .queue = add_queue(world, "staff", NULL, NULL), true});
    assert_joins(world, BOB, "vision", "staff");
    assert_joins(world, ALICE, "staff", "staff");
    assert_joins(world, ALICE, NULL, "vision");
    assert_joins(world, 0, NULL, "default");
    assert_joins(world, ALICE, "speech", "there is no queue 'speech'");
}

static void access_passes_down_unless_a_child_sets_its_own(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    allow_user(&add_queue(world, "team", NULL, NULL)->submit, ALICE);
    add_queue(world, "team.a", NULL, NULL);
    add_queue(world, "team.b", NULL, NULL);
    allow_user(&add_queue(world, "team.c", NULL, NULL)->submit, BOB);
    assert_joins(world, ALICE, "a", "team.a");
    assert_joins(world, ALICE, "c", "you may not submit to queue team.c");
    assert_joins(world, ALICE, NULL, "name a queue with --queue: team.a, team.b");
    assert_joins(world, BOB, NULL, "team.c");
    assert_joins(world, 1, NULL, "there is no running queue that you may submit to");
}

static void admins_submit_and_manage_below_their_queue_only(void **state)
{
    auto_world struct world *world = world_new(4, 0);
    const struct identity bob = {BOB};

    add_queue(world, "other", NULL, NULL);
    allow_user(&add_queue(world, "team", NULL, NULL)->admins, BOB);
    allow_user(&add_queue(world, "team.a", NULL, NULL)->submit, ALICE);
    assert_joins(world, BOB, "a", "team.a");
    assert_true(admission_may_manage(&world->policy, &bob, &(struct job){.uid = ALICE, .queue = "team.a"}));
    assert_false(admission_may_manage(&world->policy, &bob, &(struct job){.uid = ALICE, .queue = "other"}));
}

static void a_queue_that_is_gone_still_runs_its_jobs(void **state)
{
    auto_world struct world *world = world_new(4, 0);

    run(world, "removed", .gpu = 4);
}

static void list_path(const struct queue_status *status, void *paths)
{
    buffer_printf(paths, "%s;", status->spec->path);
}

static void a_queue_that_gained_children_drains_under_a_path_of_its_own(void **state)
{
    auto_world struct world *world = world_new(4, 0);
    auto_buffer struct buffer paths = {0};

    add_queue(world, "a", NULL, NULL);
    add_queue(world, "a.x", NULL, NULL);
    run(world, "a", .gpu = 1);
    run(world, "a", .gpu = 1);
    scheduler_visit_queues(world->scheduler, list_path, &paths);
    assert_string_equal(buffer_text(&paths), "root;root.a;root.a.x;root.a (former);");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_can_never_fit_is_told_which_limit),
        cmocka_unit_test(a_percentage_of_no_guarantee_does_not_limit_a_user),
        cmocka_unit_test(a_queue_sets_and_caps_time_limits),
        cmocka_unit_test(a_full_or_stopped_queue_takes_no_more),
        cmocka_unit_test(an_override_beats_the_named_queue_which_beats_a_mapping),
        cmocka_unit_test(access_passes_down_unless_a_child_sets_its_own),
        cmocka_unit_test(admins_submit_and_manage_below_their_queue_only),
        cmocka_unit_test(a_queue_that_is_gone_still_runs_its_jobs),
        cmocka_unit_test(a_queue_that_gained_children_drains_under_a_path_of_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
