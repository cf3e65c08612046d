#include "daemon/blame.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/bitstreams.h"
#include "daemon/health.h"
#include "daemon/jobs.h"
#include "daemon/lifecycle.h"
#include "model/condition.h"

#define REFUSALS_MAX 3
#define SHORT_HASH_DIGITS 12

void blame_note_refusal(struct live_job *live, struct device *card, const char *problem)
{
    card->failed_loads++;
    strings_add(&live->refusals, card->id);
    strings_add(&live->refusals, problem);
}

static bool are_one_model(const struct device *a, const struct device *b)
{
    return strcmp(a->plugin, b->plugin) == 0 &&
           strcmp(device_attribute(a, "model") ?: "", device_attribute(b, "model") ?: "") == 0;
}

/* Cards that differ in a way that nobody has stated would look bad, one after another, to a bitstream for the
 * others. So one bitstream fences one card, and all of them together at most half. */
static bool may_fence(const struct machine *machine, const struct device *card, const char *short_hash)
{
    size_t n_cards = 0, n_fenced = 0;

    MACHINE_FOREACH_DEVICE(device, machine) {
        if (device->is_fenced && strstr(device->drain_reason, short_hash))
            return false;
        n_cards += are_one_model(card, device);
        n_fenced += are_one_model(card, device) && device->is_fenced;
    }
    return 2 * (n_fenced + 1) <= n_cards;
}

static const struct device *find_witness(const struct live_job *live, const struct device *refuser)
{
    STRINGS_FOREACH(id, &live->job.held) {
        const struct device *device = machine_device(&live->daemon->machine, id);

        if (are_one_model(refuser, device) &&
            bitstream_is_same(&device->bitstream, &live->job.request.bitstream))
            return device;
    }
    return NULL;
}

void blame_cards(struct live_job *live)
{
    const struct buffer *bitstream = &live->job.request.bitstream;
    struct daemon *daemon = live->daemon;

    PAIRS_FOREACH(id, problem, &live->refusals) {
        auto_free char *short_hash = must(strndup(bitstream_sha256(bitstream), SHORT_HASH_DIGITS));
        struct device *card = machine_device(&daemon->machine, id);
        /* One that has taken another since, or been resumed, has cleared its name. */
        const struct device *witness = card && card->failed_loads > 0 ? find_witness(live, card) : NULL;
        if (!witness || !may_fence(&daemon->machine, card, short_hash))
            continue;

        auto_free char *failure = must_format("it would not take bitstream %s (%s), which %s took: %s",
                                              bitstream_name(bitstream), short_hash, witness->name, problem);
        health_fence(daemon, card, failure);
    }
}

/* A card that is out of service counts only for a bitstream that is known to load, or a bad one could wait
 * for ever. */
static bool has_other_cards(const struct live_job *live, bool is_proven)
{
    const struct machine *machine = &live->daemon->machine;
    const struct request *request = &live->job.request;
    uint64_t usable[RESOURCES_MAX] = {0};

    MACHINE_FOREACH_DEVICE(device, machine) {
        bool is_usable =
            (is_proven || device_in_service(device)) && request_accepts(machine, request, device);

        if (!is_usable && strings_contain(&request->pins, device->id))
            return false;
        usable[device->resource] += is_usable ? machine_amount_of(machine, device, WHOLE_DEVICE) : 0;
    }
    STRINGS_FOREACH(id, &live->job.held) {
        size_t resource = machine_device(machine, id)->resource;

        if (pairs_find(&live->refusals, id) && usable[resource] < request_amount(request, resource))
            return false;
    }
    return true;
}

bool blame_bitstream(struct live_job *live, struct buffer *problem)
{
    const struct machine *machine = &live->daemon->machine;
    struct request *request = &live->job.request;
    struct bitstream_use *use = bitstreams_find(live->daemon, &request->bitstream);
    auto_buffer struct buffer names = {0};
    const char *last_message = "";
    size_t n_refusals = 0;
    bool is_loaded_somewhere = false;

    PAIRS_FOREACH(id, message, &live->refusals) {
        const struct device *card = machine_device(machine, id);

        if (card && !card->is_fenced)
            condition_add(machine, card->resource, "id", "!=", id, request);
        buffer_printf(&names, "%s%s", n_refusals++ ? ", " : "", card ? card->name : id);
        last_message = message;
    }
    buffer_printf(problem, "bitstream %s could not be loaded into %s: %s",
                  bitstream_name(&request->bitstream), buffer_text(&names), last_message);
    MACHINE_FOREACH_DEVICE(device, machine)
        is_loaded_somewhere |= bitstream_is_same(&device->bitstream, &request->bitstream);

    /* Once it is doubted, the rest of a sweep with the same bitstream tries one card for each job. */
    bool may_retry = has_other_cards(live, is_loaded_somewhere) &&
                     (is_loaded_somewhere || (n_refusals < REFUSALS_MAX && !use->is_doubted));
    use->is_doubted |= !may_retry && n_refusals >= REFUSALS_MAX;
    return may_retry;
}

void blame_forgive(struct daemon *daemon, const struct device *card)
{
    auto_request struct request avoiding = {0};

    condition_add(&daemon->machine, card->resource, "id", "!=", card->id, &avoiding);
    DAEMON_FOREACH_JOB(live, daemon)
        if (live->phase == PHASE_QUEUED && pairs_find(&live->refusals, card->id)) {
            scheduler_remove(daemon->scheduler, &live->ticket, date_usec());
            strings_remove(&live->job.request.conditions, avoiding.conditions.data);
            jobs_touch(live);
            lifecycle_enqueue(live);
        }
}
