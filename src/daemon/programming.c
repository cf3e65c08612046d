#include "daemon/programming.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/bitstreams.h"
#include "daemon/blame.h"
#include "daemon/chores.h"
#include "daemon/inventory.h"
#include "daemon/jobs.h"

struct programming {
    programming_handler *handle;
    size_t pending; /* cards, and one more while they are being counted */
    bool was_refused;
};

struct read_back {
    struct live_job *live;
    struct device *card;
};

static void leave(struct live_job *live)
{
    if (--live->programming->pending > 0)
        return;

    auto_free struct programming *programming = take_pointer(&live->programming);
    auto_buffer struct buffer problem = {0};
    bool is_wanted = live->job.state == ALLOT_WAITING && !live->daemon->stopping;

    live->hooks_running--;
    if (is_wanted)
        blame_cards(live);
    bool may_retry = is_wanted && programming->was_refused && blame_bitstream(live, &problem);
    programming->handle(live, problem.data, may_retry);
}

static void ask_for_programming(struct live_job *live, struct device *card)
{
    inventory_forget_bitstream(live->daemon, card);
    card->is_programming = true;
    jobs_touch(live);
}

/* What the card reads back is kept even if the file did not say, so that a later change is noticed. */
static bool reads_back_rightly(const struct buffer *bitstream, const char *image)
{
    return !*bitstream_image(bitstream) || strcasecmp(image, bitstream_image(bitstream)) == 0;
}

static void on_programmed(const struct chore *chore, const json_t *reply, const char *problem)
{
    struct live_job *live = chore->userdata;
    struct device *card = chore->device;
    const struct buffer *wanted = &live->job.request.bitstream;
    const char *image = json_text_at(reply, "image");
    auto_free char *mismatch = NULL;

    if (!problem && json_object_get(reply, "image") && !reads_back_rightly(wanted, image))
        mismatch =
            must_format("afterwards it says that it holds '%s', not %s", image, bitstream_image(wanted));
    problem = problem ?: mismatch;

    card->is_programming = false;
    if (problem) {
        log_line("programming %s with %s: %s", card->name, bitstream_name(wanted), problem);
        blame_note_refusal(live, card, problem);
        live->programming->was_refused = true;
    } else {
        bitstream_set(&card->bitstream, bitstream_sha256(wanted), bitstream_name(wanted),
                      *image ? image : bitstream_image(wanted));
        card->failed_loads = 0;
        bitstreams_find(live->daemon, wanted)->is_doubted = false;
        live->daemon->devices_unsaved = true;
    }
    leave(live);
}

static void on_read_back(const json_t *reply, const char *problem, void *userdata)
{
    auto_free struct read_back *check = userdata;
    const struct buffer *held = &check->card->bitstream;

    if (!problem && held->size > 0 && strcasecmp(json_text_at(reply, "image"), bitstream_image(held)) == 0)
        leave(check->live);
    else
        ask_for_programming(check->live, check->card);
}

static void ready_card(struct live_job *live, struct device *card)
{
    struct plugin *plugin = inventory_plugin_of(live->daemon, card);

    if (!bitstream_is_same(&card->bitstream, &live->job.request.bitstream)) {
        live->programming->pending++;
        ask_for_programming(live, card);
    } else if (plugin->has_read_image) {
        struct read_back *check = must_calloc(1, sizeof *check);

        *check = (struct read_back){live, card};
        live->programming->pending++;
        plugin_call_apart(plugin, chores_card_request("read_image", live, card), on_read_back, check);
    }
}

static bool holds_a_card(const struct live_job *live)
{
    STRINGS_FOREACH(id, &live->job.held)
        if (machine_device(&live->daemon->machine, id)->takes_bitstreams)
            return true;
    return false;
}

void programming_begin(struct live_job *live, programming_handler *handle)
{
    if (live->job.request.bitstream.size == 0 || !holds_a_card(live)) {
        handle(live, live->job.request.bitstream.size ? "none of its devices takes a bitstream" : NULL,
               false);
        return;
    }

    live->programming = must_calloc(1, sizeof *live->programming);
    *live->programming = (struct programming){handle, .pending = 1};
    live->hooks_running++;
    STRINGS_FOREACH(id, &live->job.held) {
        struct device *device = machine_device(&live->daemon->machine, id);

        if (device->takes_bitstreams)
            ready_card(live, device);
    }
    leave(live);
}

void programming_on_saved(struct live_job *live)
{
    if (!live->programming)
        return;

    live->programming->pending++;
    STRINGS_FOREACH(id, &live->job.held) {
        struct device *card = machine_device(&live->daemon->machine, id);
        if (!card->is_programming || chores_find(live->daemon, card))
            continue;

        /* A cancel leaves a programming that has begun to finish, since half of one can harm a card. */
        if (live->job.state == ALLOT_WAITING) {
            chores_program(live, inventory_plugin_of(live->daemon, card), card, on_programmed, live);
        } else {
            card->is_programming = false;
            live->programming->pending--;
        }
    }
    leave(live);
}

void programming_forget(struct live_job *live)
{
    free(take_pointer(&live->programming));
}

void programming_note_holder(const struct live_job *live, const struct buffer *ids)
{
    STRINGS_FOREACH(id, ids) {
        struct device *card = machine_device(&live->daemon->machine, id);

        if (card->takes_bitstreams && live->job.request.bitstream.size == 0 &&
            !inventory_plugin_of(live->daemon, card)->has_read_image)
            inventory_forget_bitstream(live->daemon, card);
    }
}

void programming_describe(const struct live_job *live, const struct device *card, struct buffer *text)
{
    size_t size_before = text->size;

    STRINGS_FOREACH(id, &live->job.held) {
        const struct device *device = machine_device(&live->daemon->machine, id);
        const struct chore *chore = chores_find(live->daemon, device);
        if (!device->is_programming || (card && card != device))
            continue;

        buffer_printf(text, "%sprogramming %s with %s", text->size > size_before ? "; " : "", device->name,
                      bitstream_name(&live->job.request.bitstream));
        if (chore)
            buffer_printf(text, " for %s%s%s", format_duration(steady_usec() - chore->began_usec).text,
                          chore->progress ? ": " : "", chore->progress ?: "");
    }
    if (text->size == size_before)
        buffer_printf(text, "its cards are being checked");
}
