/* Avoids programming cards: which to overwrite, and which job to start ahead of its turn. docs/fpga.md has
 * the rules. */
#include "base/alloc.h"
#include "model/bitstream.h"
#include "sched/state.h"

#include <math.h>

#define LOOK_AHEAD_JOBS 128
#define LOOK_AHEAD_LANES 16
#define PASSES_MAX 128

#define HALF_LIFE_STARTS 128.0
#define REMEMBERED_MAX 4096

/* A card that has refused this many bitstreams in a row is tried last. */
#define FAILED_LOADS_DOUBTED 3

/* How much one bitstream is wanted. */
struct image {
    char sha256[SHA256_DIGITS + 1];
    uint64_t n_waiting;
    double recent_starts;
    uint64_t as_of_start;
    UT_hash_handle hh;
};

static struct image *find_image(const struct scheduler *scheduler, const struct buffer *bitstream)
{
    struct image *image;

    HASH_FIND_STR(scheduler->images, bitstream_sha256(bitstream), image);
    return image;
}

void images_forget_unwanted(struct scheduler *scheduler)
{
    struct image *image, *next;

    HASH_ITER(hh, scheduler->images, image, next)
        if (image->n_waiting == 0) {
            HASH_DEL(scheduler->images, image); // NOLINT(clang-analyzer-core.NullDereference)
            free(image);
        }
    scheduler->n_images_kept = HASH_COUNT(scheduler->images);
}

void images_count_waiting(struct scheduler *scheduler, const struct request *request, int change)
{
    if (request->bitstream.size == 0)
        return;

    struct image *image = find_image(scheduler, &request->bitstream);
    if (!image) {
        if (HASH_COUNT(scheduler->images) > scheduler->n_images_kept + REMEMBERED_MAX)
            images_forget_unwanted(scheduler);
        image = must_calloc(1, sizeof *image);
        strncpy(image->sha256, bitstream_sha256(&request->bitstream), SHA256_DIGITS);
        HASH_ADD_STR(scheduler->images, sha256, image);
    }
    image->n_waiting += (uint64_t)change;
}

static double recent_starts(const struct scheduler *scheduler, const struct image *image)
{
    return image->recent_starts *
           exp2(-(double)(scheduler->n_image_starts - image->as_of_start) / HALF_LIFE_STARTS);
}

void images_count_start(struct scheduler *scheduler, const struct request *request)
{
    struct image *image = request->bitstream.size ? find_image(scheduler, &request->bitstream) : NULL;
    if (!image)
        return;

    image->recent_starts = recent_starts(scheduler, image) + 1;
    image->as_of_start = scheduler->n_image_starts++;
}

double images_cost(const struct scheduler *scheduler, const struct request *request,
                   const struct device *device)
{
    if (!device->takes_bitstreams)
        return 0;
    if (bitstream_is_same(&request->bitstream, &device->bitstream))
        return -1;
    if (device->bitstream.size == 0)
        return device->failed_loads < FAILED_LOADS_DOUBTED ? device->failed_loads
                                                           : 0x1p60 * device->failed_loads;

    const struct image *image = find_image(scheduler, &device->bitstream);
    double copies = 0;
    MACHINE_FOREACH_DEVICE(other, scheduler->machine)
        copies += device_in_service(other) && bitstream_is_same(&other->bitstream, &device->bitstream);

    /* Losing one of two copies costs some waiting at most; losing the only one, a programming for certain. */
    double want = image ? (double)image->n_waiting + recent_starts(scheduler, image) : 0;
    return FAILED_LOADS_DOUBTED + (copies > 1 ? want / (want + copies) : want + (want > 0));
}

/* How many of the cards that it could be given now hold its bitstream, up to as many as it needs. */
static uint64_t cards_ready(const struct job *job, const struct buffer *cards, uint64_t needed)
{
    uint64_t count = 0;

    VECTOR_FOREACH(const struct device *, card, cards)
        count += count < needed && bitstream_is_same(&job->request.bitstream, &(*card)->bitstream);
    return count;
}

/* Returns how many cards the job needs. */
static uint64_t list_loaded_cards(const struct scheduler *scheduler, const struct job *job,
                                  struct buffer *cards)
{
    uint64_t needed = 0;

    MACHINE_FOREACH_DEVICE(device, scheduler->machine)
        if (device->bitstream.size > 0 && device_is_free(device) &&
            !pools_device_kept_for(scheduler, device) &&
            request_amount(&job->request, device->resource) > 0 &&
            request_accepts(scheduler->machine, &job->request, device)) {
            buffer_append(cards, &device, sizeof(struct device *));
            needed = request_amount(&job->request, device->resource);
        }
    return needed;
}

static bool is_same(const struct buffer *a, const struct buffer *b)
{
    return buffer_equal(a, b->data, b->size);
}

/* Then neither a queue's share nor, in a fair queue, a user's depends on which of the two starts. */
static bool could_swap(const struct ticket *first, const struct ticket *other)
{
    const struct job *a = first->job, *b = other->job;
    enum queue_order order = first->account->queue->spec->rules.order;

    return is_same(&a->request.demands, &b->request.demands) &&
           is_same(&a->request.conditions, &b->request.conditions) && b->request.pins.size == 0 &&
           a->no_borrow == b->no_borrow && (order != ORDER_PRIORITY || a->priority == b->priority) &&
           (order != ORDER_FAIR || first->account == other->account);
}

/* The jobs that could start in place of one that fits, oldest first. */
struct rivals {
    size_t n_lanes;
    struct ticket *next[LOOK_AHEAD_LANES];
};

static void rivals_init(struct rivals *rivals, struct scheduler *scheduler, struct ticket *first)
{
    size_t n_seen = 0;

    *rivals = (struct rivals){1, {first}};
    LINE_FOREACH(place, &first->account->queue->line) {
        struct ticket *ticket = place->lane->tickets;

        if (++n_seen == LOOK_AHEAD_LANES)
            break;
        if (ticket->job->id > first->job->id && could_swap(first, ticket) &&
            pools_fit(scheduler, ticket, &ticket->job->request).obstacle.kind == OBSTACLE_NONE)
            rivals->next[rivals->n_lanes++] = ticket;
    }
}

static struct ticket *rivals_take(struct rivals *rivals)
{
    struct ticket **oldest = rivals->next;

    for (size_t i = 1; i < rivals->n_lanes; i++)
        if (rivals->next[i] && (!*oldest || rivals->next[i]->job->id < (*oldest)->job->id))
            oldest = &rivals->next[i];

    struct ticket *ticket = *oldest;
    *oldest = ticket ? ticket->next : NULL;
    return ticket;
}

/* The part that is left, from 0 to 1, of how often and for how long it may be passed. */
static double patience(const struct scheduler *scheduler, const struct ticket *ticket)
{
    const struct job *job = ticket->job;
    uint64_t reorder_usec = ticket->account->queue->spec->rules.reorder_usec;
    uint64_t late_usec = ticket->turn_usec ? minus(scheduler->now_usec, ticket->turn_usec) : 0;

    /* Nor must it be made to miss its own timeout. */
    if (ticket->state != TICKET_WAITING || ticket->is_senior || job->request.pins.size > 0 ||
        late_usec >= reorder_usec ||
        (job->wait_timeout_usec && scheduler->now_usec >= job->submitted_usec + job->wait_timeout_usec / 2))
        return 0;
    return 1 - fmax((double)late_usec / (double)reorder_usec, (double)ticket->times_passed / PASSES_MAX);
}

static struct ticket *pick_readiest(const struct scheduler *scheduler, struct rivals rivals)
{
    auto_buffer struct buffer cards = {0};
    struct ticket *first = rivals.next[0], *best = first, *ticket;
    uint64_t needed = list_loaded_cards(scheduler, first->job, &cards), most = 0;

    /* A job from far back delays many. If that used up their patience, strict order would be all that is
     * left. */
    double reach = 1 + LOOK_AHEAD_JOBS * patience(scheduler, first);
    for (unsigned i = 0; i < reach && (ticket = rivals_take(&rivals)); i++) {
        uint64_t ready = ticket->absent ? 0 : cards_ready(ticket->job, &cards, needed);

        if (ready > most) {
            most = ready;
            best = ticket;
        }
        if (most == needed || patience(scheduler, ticket) <= 0)
            break;
    }
    return best;
}

/* In strict order, a job's turn would come once as many had passed it as still wait before it. */
static void count_passes(const struct scheduler *scheduler, struct rivals rivals,
                         const struct ticket *starter)
{
    struct ticket *ticket;

    for (unsigned n_before = 0; (ticket = rivals_take(&rivals)); n_before++) {
        if (!ticket->turn_usec && ticket->times_passed >= n_before)
            ticket->turn_usec = scheduler->now_usec;
        if (ticket->job->id < starter->job->id)
            ticket->times_passed++;
        else if (ticket->times_passed <= n_before)
            return;
    }
}

struct ticket *images_substitute(struct scheduler *scheduler, struct ticket *first, struct fit *fit)
{
    struct rivals rivals;
    if (first->job->request.bitstream.size == 0 || first->state != TICKET_WAITING)
        return first;

    rivals_init(&rivals, scheduler, first);
    struct ticket *best = pick_readiest(scheduler, rivals);
    count_passes(scheduler, rivals, best);
    if (best->lane != first->lane)
        *fit = pools_fit(scheduler, best->lane->tickets, &best->job->request);
    return best;
}
