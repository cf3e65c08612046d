#include "sched/queue.h"

#include "base/alloc.h"

#include <sys/param.h>
#include <utlist.h>

struct lane {
    struct buffer key;
    struct ticket *tickets; /* in order of id; never empty */
    struct lane *prev, *next;
    UT_hash_handle hh;
};

struct kept_device {
    const struct device *device;
    uint64_t job_id;
};

/* The machine as one job sees it, after the jobs ahead have kept what they need. */
struct outlook {
    const struct machine *machine;
    struct supply supply[RESOURCES_MAX];
    uint64_t available[RESOURCES_MAX];
    uint64_t kept_by[RESOURCES_MAX];
    struct kept_device kept[DEVICES_MAX];
    size_t n_kept;
};

/* Jobs share a lane if none of them can start while an earlier one cannot. Countable amounts may differ: the
 * earlier job keeps all there is of whatever it lacks. Device counts may not, since a drain can rule out a
 * larger job and leave a smaller one. */
static void make_lane_key(const struct machine *machine, const struct request *request, struct buffer *key)
{
    buffer_append(key, &request->demands.size, sizeof request->demands.size);
    VECTOR_FOREACH(const struct demand, demand, &request->demands) {
        const struct resource *resource = &machine->resources[demand->resource];
        struct demand likeness = *demand;

        if (!resource->of_devices && demand->amount <= resource->total)
            likeness.amount = 0;
        buffer_append(key, &likeness, sizeof likeness);
    }
    buffer_append(key, request->pins.data, request->pins.size);
}

static int compare_heads(const struct lane *a, const struct lane *b)
{
    return a->tickets->job->id < b->tickets->job->id ? -1 : 1;
}

void queue_add(struct queue *queue, const struct machine *machine, struct ticket *ticket)
{
    auto_buffer struct buffer key = {0};
    struct lane *lane;

    make_lane_key(machine, &ticket->job->request, &key);
    HASH_FIND(hh, queue->by_key, key.data, key.size, lane);
    if (!lane) {
        lane = must_calloc(1, sizeof *lane);
        buffer_append(&lane->key, key.data, key.size);
        HASH_ADD_KEYPTR(hh, queue->by_key, lane->key.data, lane->key.size, lane);
    }
    ticket->lane = lane;

    if (lane->tickets && lane->tickets->job->id < ticket->job->id) {
        struct ticket *before = lane->tickets->prev;
        while (before->job->id > ticket->job->id)
            before = before->prev;
        DL_APPEND_ELEM(lane->tickets, before, ticket);
        return;
    }
    if (lane->tickets)
        DL_DELETE(queue->lanes, lane);
    DL_PREPEND(lane->tickets, ticket);
    DL_INSERT_INORDER(queue->lanes, lane, compare_heads);
}

void queue_remove(struct queue *queue, struct ticket *ticket)
{
    struct lane *lane = ticket->lane;
    if (!lane)
        return;

    bool was_head = lane->tickets == ticket;
    ticket->lane = NULL;
    DL_DELETE(lane->tickets, ticket);
    if (!was_head)
        return;

    DL_DELETE(queue->lanes, lane);
    if (lane->tickets) {
        DL_INSERT_INORDER(queue->lanes, lane, compare_heads);
    } else {
        HASH_DEL(queue->by_key, lane);
        buffer_clear(&lane->key);
        free(lane);
    }
}

static void outlook_init(struct outlook *outlook, const struct machine *machine)
{
    outlook->machine = machine;
    outlook->n_kept = 0;
    machine_supply(machine, outlook->supply);
    for (size_t i = 0; i < machine->n_resources; i++) {
        outlook->available[i] = outlook->supply[i].free;
        outlook->kept_by[i] = 0;
    }
}

static uint64_t device_kept_by(const struct outlook *outlook, const struct device *device)
{
    for (size_t i = 0; i < outlook->n_kept; i++)
        if (outlook->kept[i].device == device)
            return outlook->kept[i].job_id;
    return 0;
}

static struct obstacle pin_obstacle(const struct outlook *outlook, const char *id)
{
    const struct device *device = machine_device(outlook->machine, id);
    struct obstacle obstacle = {.pin = id};

    if (!device || !device_in_service(device))
        obstacle.kind = OBSTACLE_PIN_OUT_OF_SERVICE;
    else if (device->holder)
        obstacle.kind = OBSTACLE_PIN_HELD;
    else if ((obstacle.ahead = device_kept_by(outlook, device)))
        obstacle.kind = OBSTACLE_BEHIND;
    return obstacle;
}

static struct obstacle demand_obstacle(const struct outlook *outlook, const struct demand *demand)
{
    struct obstacle obstacle = {.resource = demand->resource,
                                .wanted = demand->amount,
                                .supply = outlook->supply[demand->resource],
                                .ahead = outlook->kept_by[demand->resource]};

    if (demand->amount > obstacle.supply.in_service)
        obstacle.kind = OBSTACLE_TOO_FEW_IN_SERVICE;
    else if (demand->amount > obstacle.supply.free)
        obstacle.kind = OBSTACLE_TOO_FEW_FREE;
    else if (demand->amount > outlook->available[demand->resource])
        obstacle.kind = OBSTACLE_KEPT;
    return obstacle;
}

/* The kinds are declared from the most lasting to the least. */
static void keep_worse(struct obstacle *worst, struct obstacle other)
{
    if (other.kind != OBSTACLE_NONE && (worst->kind == OBSTACLE_NONE || other.kind < worst->kind))
        *worst = other;
}

static struct obstacle request_obstacle(const struct outlook *outlook, const struct request *request)
{
    struct obstacle worst = {OBSTACLE_NONE};

    STRINGS_FOREACH(id, &request->pins)
        keep_worse(&worst, pin_obstacle(outlook, id));
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        keep_worse(&worst, demand_obstacle(outlook, demand));
    return worst;
}

static struct obstacle ticket_obstacle(const struct outlook *outlook, const struct ticket *ticket)
{
    struct obstacle obstacle = request_obstacle(outlook, &ticket->job->request);

    if (obstacle.kind == OBSTACLE_NONE && ticket->absent)
        obstacle.kind = OBSTACLE_CLIENT_ABSENT;
    return obstacle;
}

static bool is_out_of_service(enum obstacle_kind kind)
{
    return kind == OBSTACLE_TOO_FEW_IN_SERVICE || kind == OBSTACLE_PIN_OUT_OF_SERVICE;
}

static void keep_amount(struct outlook *outlook, size_t resource, uint64_t amount, uint64_t job_id)
{
    outlook->available[resource] -= MIN(amount, outlook->available[resource]);
    if (amount > 0 && !outlook->kept_by[resource])
        outlook->kept_by[resource] = job_id;
}

static void keep_for(struct outlook *outlook, const struct job *job)
{
    STRINGS_FOREACH(id, &job->request.pins) {
        const struct device *device = machine_device(outlook->machine, id);

        if (device_is_free(device) && !device_kept_by(outlook, device) && outlook->n_kept < DEVICES_MAX) {
            outlook->kept[outlook->n_kept++] = (struct kept_device){device, job->id};
            keep_amount(outlook, device->resource, 1, job->id);
        }
    }
    VECTOR_FOREACH(const struct demand, demand, &job->request.demands) {
        uint64_t pinned = request_pinned(&job->request, outlook->machine, demand->resource);

        keep_amount(outlook, demand->resource, demand->amount - MIN(pinned, demand->amount), job->id);
    }
}

static void look_past_earlier_jobs(struct outlook *outlook, const struct queue *queue, uint64_t job_id)
{
    for (const struct lane *lane = queue->lanes; lane && lane->tickets->job->id < job_id; lane = lane->next)
        if (!is_out_of_service(ticket_obstacle(outlook, lane->tickets).kind))
            keep_for(outlook, lane->tickets->job);
}

/* The pinned devices, and then the first free ones, listed in the machine's order. */
static void place(const struct outlook *outlook, const struct request *request, struct buffer *devices)
{
    uint64_t unplaced[RESOURCES_MAX] = {0};

    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        unplaced[demand->resource] =
            demand->amount - MIN(request_pinned(request, outlook->machine, demand->resource), demand->amount);

    MACHINE_FOREACH_DEVICE(device, outlook->machine) {
        if (strings_contain(&request->pins, device->id)) {
            strings_add(devices, device->id);
        } else if (unplaced[device->resource] > 0 && device_is_free(device) &&
                   !device_kept_by(outlook, device)) {
            strings_add(devices, device->id);
            unplaced[device->resource]--;
        }
    }
}

const struct ticket *queue_first(const struct queue *queue)
{
    return queue->lanes ? queue->lanes->tickets : NULL;
}

struct ticket *queue_next(const struct queue *queue, const struct machine *machine, struct buffer *devices)
{
    struct outlook outlook;

    outlook_init(&outlook, machine);
    for (const struct lane *lane = queue->lanes; lane; lane = lane->next) {
        enum obstacle_kind kind = ticket_obstacle(&outlook, lane->tickets).kind;

        if (kind == OBSTACLE_NONE) {
            place(&outlook, &lane->tickets->job->request, devices);
            return lane->tickets;
        }
        if (!is_out_of_service(kind))
            keep_for(&outlook, lane->tickets->job);
    }
    return NULL;
}

struct obstacle queue_obstacle(const struct queue *queue, const struct machine *machine,
                               const struct ticket *ticket)
{
    struct outlook outlook;

    outlook_init(&outlook, machine);
    look_past_earlier_jobs(&outlook, queue, ticket->job->id);

    struct obstacle obstacle = ticket_obstacle(&outlook, ticket);
    if (ticket != ticket->lane->tickets && obstacle.kind != OBSTACLE_KEPT &&
        !is_out_of_service(obstacle.kind)) {
        obstacle.ahead = ticket->prev->job->id;
        if (obstacle.kind == OBSTACLE_NONE)
            obstacle.kind = OBSTACLE_BEHIND;
    }
    return obstacle;
}

struct obstacle queue_try(const struct queue *queue, const struct machine *machine,
                          const struct request *request, struct buffer *devices)
{
    struct outlook outlook;

    outlook_init(&outlook, machine);
    look_past_earlier_jobs(&outlook, queue, UINT64_MAX);

    struct obstacle obstacle = request_obstacle(&outlook, request);
    if (obstacle.kind == OBSTACLE_NONE)
        place(&outlook, request, devices);
    return obstacle;
}

bool queue_wants_device(const struct queue *queue, const char *id)
{
    for (const struct lane *lane = queue->lanes; lane; lane = lane->next)
        if (strings_contain(&lane->tickets->job->request.pins, id))
            return true;
    return false;
}
