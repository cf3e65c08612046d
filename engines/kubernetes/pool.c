#include "pool.h"

#include "allotd.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "loop/events.h"
#include "offers.h"

/* An outage longer than this keeps new pods off the node. */
#define OUTAGE_USEC (30 * USEC_PER_SEC)

static bool says(const json_t *view, const char *key)
{
    return json_is_true(json_object_get(view, key));
}

static void list_devices(struct node *node)
{
    const json_t *view;
    size_t i;

    buffer_clear(&node->devices);
    json_array_foreach(json_object_get(node->pool, "devices"), i, view) {
        const json_t *numa_node = json_object_get(view, "numa_node");
        struct pool_device device = {
            .id = json_text_at(view, "id"),
            .resource = json_text_at(view, "resource"),
            .trouble = node->pool_problem ?: json_string_value(json_object_get(view, "trouble")),
            .is_held = says(view, "held"),
            .takes_bitstreams = says(view, "takes_bitstreams"),
            .needs_preparing = says(view, "needs_preparing"),
            .numa_node = numa_node ? (int)json_integer_value(numa_node) : -1,
            .position = i,
            .links = json_object_get(view, "links"),
        };

        /* An id that is not UTF-8 would make the kubelet refuse the whole list. */
        if (strlen(device.id) == json_string_length(json_object_get(view, "id")))
            buffer_append(&node->devices, &device, sizeof device);
    }
}

static allotd_handler on_pool, on_change;

static int ask_afresh(sd_event_source *source, uint64_t usec, void *node)
{
    allotd_call(node, "GetPool", json_pack("{s:s}", "pool", KUBERNETES_POOL), OUTAGE_USEC, on_pool, node);
    return 0;
}

static void on_pool(json_t *reply, const char *problem, void *userdata)
{
    struct node *node = userdata;
    bool was_empty = node->pool && node->devices.size == 0;

    if (text_assign(&node->pool_problem, problem))
        log_line("%s", problem ?: "allotd answers again");
    if (reply) {
        json_decref(node->pool);
        node->pool = json_incref(reply);
        allotd_call(
            node, "GetPool",
            json_pack("{s:s, s:O}", "pool", KUBERNETES_POOL, "unlike", json_object_get(reply, "version")),
            OUTAGE_USEC, on_change, node);
    } else {
        timer_set(node->event, &node->pool_timer, USEC_PER_SEC, ask_afresh, node);
    }
    list_devices(node);
    if (reply && node->devices.size == 0 && !was_empty)
        log_line("there is no device to offer; add 'pools: {" KUBERNETES_POOL ": all}' to allotd's config");
    offers_refresh(node);
}

/* Silence is no failure here, since there may have been no change. */
static void on_change(json_t *reply, const char *problem, void *node)
{
    if (reply)
        on_pool(reply, nullptr, node);
    else
        pool_follow(node);
}

void pool_follow(struct node *node)
{
    ask_afresh(nullptr, 0, node);
}

const struct pool_device *pool_find(const struct node *node, const char *id)
{
    POOL_FOREACH(device, node)
        if (strcmp(device->id, id) == 0)
            return device;
    return nullptr;
}

uint16_t pool_link(const struct pool_device *a, const struct pool_device *b)
{
    return (uint16_t)json_integer_value(a->position > b->position ? json_array_get(a->links, b->position)
                                                                  : json_array_get(b->links, a->position));
}
