#include "keeper.h"

#include "allotd.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "bitstreams.h"
#include "claims.h"
#include "loop/events.h"
#include "marks.h"
#include "pool.h"

#include <utlist.h>

#define ROUND_USEC (2 * USEC_PER_SEC)
#define EAGER_ROUND_USEC (250 * USEC_PER_MSEC)
/* The kubelet waits 30 s, and tries again later. Answering first puts our reason in the pod's events. */
#define START_PATIENCE_USEC (25 * USEC_PER_SEC)
/* Between the answer to PreStartContainer and the first process there is no mark. For a container that is not
 * listed either, that can last as long as the kubelet waits for its runtime. */
#define LAUNCH_USEC (3 * USEC_PER_SEC)
#define UNLISTED_LAUNCH_USEC (120 * USEC_PER_SEC)
/* allotd may take ten minutes to copy a bitstream, and then as long to program it. */
#define ALLOTD_PATIENCE_USEC (1800 * USEC_PER_SEC)

/* A PreStartContainer call that has not been answered. */
struct start {
    struct offer *offer;
    struct grpc_call *call;
    struct buffer ids;
    uint64_t after_round; /* what that round and earlier ones heard may be from before its pod */
    char *obstacle;
    sd_event_source *deadline;
    struct start *prev, *next;
};

struct keeper {
    struct node *node;
    uint64_t round;
    unsigned n_awaited; /* replies, until which the round is not over */
    sd_event_source *timer;
    char *problem;
    struct buffer containers; /* of struct container: this round's */
    struct buffer claims;     /* of struct claim */
    struct start *starts;
};

struct attempt {
    struct keeper *keeper;
    struct buffer ids;
};

static int begin_round(sd_event_source *source, uint64_t usec, void *userdata);

static void plan_round(struct keeper *keeper, uint64_t delay_usec)
{
    if (keeper->n_awaited == 0)
        timer_set(keeper->node->event, &keeper->timer, delay_usec, begin_round, keeper);
}

static void leave_round(struct keeper *keeper)
{
    keeper->n_awaited--;
    plan_round(keeper, keeper->starts ? EAGER_ROUND_USEC : ROUND_USEC);
}

static void end_start(struct start *start, enum grpc_status status, const char *problem)
{
    V1beta1__Empty reply = V1BETA1__EMPTY__INIT;

    if (problem)
        grpc_fail(start->call, status, "%s", problem);
    else
        grpc_reply(start->call, &reply.base);
    DL_DELETE(start->offer->node->keeper->starts, start);
    source_clear(&start->deadline);
    buffer_clear(&start->ids);
    free(start->obstacle);
    free(start);
}

static void end_attempt(struct attempt *attempt, const char *problem)
{
    for (struct start *start = attempt->keeper->starts, *next; problem && start; start = next) {
        next = start->next;
        if (start->offer->resource && ids_overlap(&start->ids, &attempt->ids))
            end_start(start, GRPC_FAILED_PRECONDITION, problem);
    }
    buffer_clear(&attempt->ids);
    free(attempt);
}

static void on_claim_settled(json_t *reply, const char *problem, void *userdata)
{
    struct attempt *attempt = userdata;
    const json_t *job = json_object_get(reply, "job");
    auto_free char *reason = json_dup_bytes(json_object_get(job, "reason"));

    if (strcmp(json_text_at(job, "state"), "running") == 0)
        plan_round(attempt->keeper, 0);
    end_attempt(attempt, strcmp(json_text_at(job, "state"), "failed") == 0 ? reason : nullptr);
}

static void on_claimed(json_t *reply, const char *problem, void *userdata)
{
    struct attempt *attempt = userdata;
    struct keeper *keeper = attempt->keeper;

    if (problem)
        end_attempt(attempt, problem);
    else
        allotd_call(keeper->node, "Wait",
                    json_pack("{s:O, s:b}", "id", json_object_get(reply, "id"), "start", true),
                    ALLOTD_PATIENCE_USEC, on_claim_settled, attempt);
    leave_round(keeper);
}

/* `bitstream` may be NULL. */
static void make_claim(struct keeper *keeper, const struct container *container, const char *bitstream)
{
    struct attempt *attempt = must_calloc(1, sizeof *attempt);

    attempt->keeper = keeper;
    buffer_assign(&attempt->ids, container->ids.data, container->ids.size);
    keeper->n_awaited++;
    allotd_call(keeper->node, "Claim",
                json_pack("{s:s, s:o, s:o, s:o*}", "pool", KUBERNETES_POOL, "name",
                          json_bytes(container->name), "devices", json_from_strings(&container->ids),
                          "bitstream", json_bytes(bitstream)),
                ALLOTD_PATIENCE_USEC, on_claimed, attempt);
}

static void on_released(json_t *reply, const char *problem, void *keeper)
{
    if (problem)
        log_line("cannot release a claim: %s", problem);
    leave_round(keeper);
}

static bool is_over(struct keeper *keeper, const struct claim *claim, struct marks *marks)
{
    uint64_t launch_usec =
        strcmp(claim->name, UNLISTED_NAME) == 0 && !claim->is_outdated ? UNLISTED_LAUNCH_USEC : LAUNCH_USEC;

    VECTOR_FOREACH(const struct container, container, &keeper->containers)
        if (claim_serves(claim, container))
            return false;
    STRINGS_FOREACH(id, &claim->ids)
        if (!offers_are_heard_for(keeper->node, id))
            return false;
    return steady_usec() > claim->used_usec + launch_usec && !marks_on_any(marks, &claim->ids);
}

static void release_old_claims(struct keeper *keeper, struct marks *marks)
{
    VECTOR_FOREACH(struct claim, claim, &keeper->claims)
        if (is_over(keeper, claim, marks)) {
            claim->is_outdated = true;
            keeper->n_awaited++;
            allotd_call(keeper->node, "Release", json_pack("{s:I}", "id", (json_int_t)claim->id),
                        ALLOTD_PATIENCE_USEC, on_released, keeper);
        }
}

/* One that is running without a claim, as after allotd has lost its state, is never programmed. */
static void adopt_running(struct keeper *keeper, struct marks *marks)
{
    VECTOR_FOREACH(const struct container, container, &keeper->containers) {
        bool is_adoptable = container->ids.size > 0 && !claims_overlapping(&keeper->claims, &container->ids);

        STRINGS_FOREACH(id, &container->ids)
            is_adoptable &= pool_find(keeper->node, id) != nullptr;
        if (is_adoptable && marks_on_any(marks, &container->ids))
            make_claim(keeper, container, nullptr);
    }
}

/* Takes the next step. -EAGAIN until the container's claim holds its devices. */
static int secure(struct keeper *keeper, const struct container *container, struct marks *marks,
                  struct allot_error *err)
{
    struct claim *claim = claims_overlapping(&keeper->claims, &container->ids);
    const char *wanted = container->tickets.data;

    if (claim && !claim_serves(claim, container))
        return error_say(err, EAGAIN, "its devices are still held by %s", claim->name);
    if (claim) {
        claim->used_usec = steady_usec();
        return claim->waits_for ? error_say(err, EAGAIN, "%s", claim->waits_for) : 0;
    }

    PAIRS_FOREACH(name, ticket, &container->tickets)
        if (strcmp(name, wanted) != 0)
            return error_say(err, EINVAL, "a container can have one bitstream, but it asks for %s and %s",
                             wanted, name);
    auto_free char *bitstream = wanted ? bitstreams_path(keeper->node, wanted) : nullptr;
    if (wanted && !bitstream)
        return error_say(err, ENOENT, "%s has no file for %s", keeper->node->bitstream_directory, wanted);
    if (!marks_on_any(marks, &container->ids))
        make_claim(keeper, container, bitstream);
    return error_say(err, EAGAIN, "its devices are being claimed");
}

static int secure_devices(struct keeper *keeper, const struct start *start, struct marks *marks,
                          struct allot_error *err)
{
    auto_buffer struct buffer unlisted = {};
    int r = 0;

    /* An init container has the devices of those that follow it, and perhaps more. */
    buffer_assign(&unlisted, start->ids.data, start->ids.size);
    VECTOR_FOREACH(const struct container, container, &keeper->containers) {
        if (r == 0 && ids_overlap(&container->ids, &start->ids))
            r = secure(keeper, container, marks, err);
        STRINGS_FOREACH(id, &container->ids)
            strings_remove(&unlisted, id);
    }
    /* One by one, since successive init containers may each have only some. */
    STRINGS_FOREACH(id, &unlisted)
        if (r == 0)
            r = secure(keeper, &(struct container){UNLISTED_NAME, {(char *)id, strlen(id) + 1}}, marks, err);
    if (r == 0 && marks_on_any(marks, &start->ids))
        return error_say(err, EAGAIN, "an earlier container that has its devices is still running");
    return r;
}

/* The cards are programmed in their own call. This one only keeps a bitstream from being silently ignored. */
static int check_tickets(const struct keeper *keeper, const struct start *start, struct allot_error *err)
{
    VECTOR_FOREACH(const struct container, container, &keeper->containers)
        PAIRS_FOREACH(name, ticket, &container->tickets)
            if (strcmp(name, start->offer->name) == 0 && strings_contain(&start->ids, ticket) &&
                container->ids.size > 0)
                return 0;
    return error_say(err, EINVAL,
                     "%s must be asked for together with cards, and not by an init container alone",
                     start->offer->name);
}

static void on_claims(json_t *reply, const char *problem, void *userdata)
{
    struct keeper *keeper = userdata;
    struct marks marks = {keeper->node};
    struct allot_error err;

    if (text_assign(&keeper->problem, problem) && problem)
        log_line("%s", problem);
    if (reply) {
        claims_update(&keeper->claims, reply);
        release_old_claims(keeper, &marks);
        adopt_running(keeper, &marks);
    }
    for (struct start *start = keeper->starts, *next; reply && start; start = next) {
        next = start->next;
        if (start->after_round == keeper->round)
            continue;

        int r = grpc_is_abandoned(start->call) ? error_say(&err, ECANCELED, "the caller has gone")
                : start->offer->resource       ? secure_devices(keeper, start, &marks, &err)
                                               : check_tickets(keeper, start, &err);
        if (r == -EAGAIN)
            text_assign(&start->obstacle, err.message);
        else
            end_start(start, GRPC_FAILED_PRECONDITION, r < 0 ? err.message : nullptr);
    }
    buffer_clear(&marks.paths);
    pods_clear(&keeper->containers);
    leave_round(keeper);
}

static void on_pods(struct node *node, struct buffer containers, const char *problem)
{
    node->keeper->containers = containers;
    if (problem) {
        auto_free char *text = must_format("cannot list the kubelet's pods: %s", problem);

        on_claims(nullptr, text, node->keeper);
    } else {
        allotd_call(node, "ListClaims", json_pack("{s:s}", "pool", KUBERNETES_POOL), ROUND_USEC * 5,
                    on_claims, node->keeper);
    }
}

static int begin_round(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct keeper *keeper = userdata;

    /* Until the pool is known, no container would seem to have any of allot's devices. */
    if (!keeper->node->pool) {
        plan_round(keeper, EAGER_ROUND_USEC);
        return 0;
    }
    keeper->round++;
    keeper->n_awaited = 1;
    pods_list(keeper->node, on_pods);
    return 0;
}

void keeper_start(struct node *node)
{
    node->keeper = must_calloc(1, sizeof *node->keeper);
    node->keeper->node = node;
    plan_round(node->keeper, 0);
}

static int on_start_overdue(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct start *start = userdata;

    end_start(start, GRPC_UNAVAILABLE, start->offer->node->keeper->problem ?: start->obstacle ?: "allotd is busy");
    return 0;
}

void keeper_await_start(struct offer *offer, struct grpc_call *call, char *const *ids, size_t n_ids)
{
    struct keeper *keeper = offer->node->keeper;
    struct start *start = must_calloc(1, sizeof *start);

    *start = (struct start){offer, call, .after_round = keeper->round};
    for (size_t i = 0; i < n_ids; i++)
        strings_add(&start->ids, ids[i]);
    timer_set(offer->node->event, &start->deadline, START_PATIENCE_USEC, on_start_overdue, start);
    DL_APPEND(keeper->starts, start);
    plan_round(keeper, 0);
}

void keeper_note_allocation(struct node *node, const char *id)
{
    VECTOR_FOREACH(struct claim, claim, &node->keeper->claims)
        claim->is_outdated |= strings_contain(&claim->ids, id);
}
