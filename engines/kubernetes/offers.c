#include "offers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "bitstreams.h"
#include "loop/events.h"
#include "names.h"
#include "pool.h"
#include "service.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <utlist.h>

#define LOOK_USEC USEC_PER_SEC
/* A kubelet that has just started turns away the pods that need a resource which it has not heard of yet. */
#define EAGER_LOOK_USEC (100 * USEC_PER_MSEC)
/* How long a kubelet that has answered a registration gets to start watching. */
#define REGISTRATION_PAUSE_USEC (5 * USEC_PER_SEC)

const V1beta1__Options offer_options = {PROTOBUF_C_MESSAGE_INIT(&v1beta1__options__descriptor),
                                        .pre_start_required = true,
                                        .get_preferred_allocation_available = true};

struct entry {
    V1beta1__Device device;
    V1beta1__Topology topology;
    V1beta1__NumaNode numa_node, *numa_nodes[1];
};

static void list_ids(const struct offer *offer, struct buffer *ids)
{
    if (!offer->resource)
        bitstreams_list_tickets(offer->node, offer->name, ids);
    POOL_FOREACH(device, offer->node)
        if (offer->resource && strcmp(device->resource, offer->resource) == 0)
            strings_add(ids, device->id);
}

static void fill_entry(struct entry *entry, const struct offer *offer, const char *id)
{
    const struct pool_device *device = offer->resource ? pool_find(offer->node, id) : nullptr;

    *entry = (struct entry){
        V1BETA1__DEVICE__INIT, V1BETA1__TOPOLOGY__INIT, V1BETA1__NUMA_NODE__INIT, {&entry->numa_node}};
    entry->device.id = (char *)id;
    entry->device.health = device && device->trouble ? "Unhealthy" : "Healthy";
    if (device && device->numa_node >= 0) {
        entry->numa_node.id = device->numa_node;
        entry->topology.n_nodes = 1;
        entry->topology.nodes = entry->numa_nodes;
        entry->device.topology = &entry->topology;
    }
}

/* To `newcomer`, which may be NULL, and to the other watchers if it has changed. */
static void tell_devices(struct offer *offer, const struct grpc_call *newcomer)
{
    auto_buffer struct buffer ids = {};
    list_ids(offer, &ids);

    auto_free struct entry *entries = must_calloc(strings_count(&ids) + 1, sizeof *entries);
    auto_free V1beta1__Device **devices = must_calloc(strings_count(&ids) + 1, sizeof(V1beta1__Device *));
    V1beta1__DeviceList list = V1BETA1__DEVICE_LIST__INIT;
    list.devices = devices;
    STRINGS_FOREACH(id, &ids) {
        fill_entry(&entries[list.n_devices], offer, id);
        devices[list.n_devices] = &entries[list.n_devices].device;
        list.n_devices++;
    }

    auto_free uint8_t *packed = must_calloc(protobuf_c_message_get_packed_size(&list.base) + 1, 1);
    bool has_changed = buffer_assign(&offer->told, packed, protobuf_c_message_pack(&list.base, packed));
    VECTOR_FOREACH(struct grpc_call *, watcher, &offer->watchers)
        if (has_changed || *watcher == newcomer)
            grpc_send(*watcher, &list.base);
}

static void drop_lost_watchers(struct offer *offer)
{
    struct buffer rest = {};

    VECTOR_FOREACH(struct grpc_call *, watcher, &offer->watchers)
        if (grpc_is_abandoned(*watcher))
            grpc_fail(*watcher, GRPC_UNAVAILABLE, "the caller has gone");
        else
            buffer_append(&rest, watcher, sizeof(struct grpc_call *));
    buffer_clear(&offer->watchers);
    offer->watchers = rest;
}

void offer_add_watcher(struct offer *offer, struct grpc_call *call)
{
    drop_lost_watchers(offer);
    buffer_append(&offer->watchers, &call, sizeof(struct grpc_call *));
    tell_devices(offer, call);
}

bool offer_check_ids(const struct offer *offer, struct grpc_call *call, char *const *ids, size_t n_ids)
{
    auto_buffer struct buffer known = {}, seen = {};

    list_ids(offer, &known);
    for (size_t i = 0; i < n_ids; i++) {
        if (!strings_contain(&known, ids[i])) {
            grpc_fail(call, GRPC_NOT_FOUND, "%s has no device '%.200s'", offer->name, ids[i]);
            return false;
        }
        if (strings_contain(&seen, ids[i])) {
            grpc_fail(call, GRPC_INVALID_ARGUMENT, "device %s is named twice", ids[i]);
            return false;
        }
        strings_add(&seen, ids[i]);
    }
    return true;
}

static void note_problem(struct offer *offer, const char *problem)
{
    if (text_assign(&offer->problem, problem) && problem)
        log_line("cannot offer %s to the kubelet yet: %s", offer->name, problem);
}

static void on_registered(const void *reply, const char *problem, void *userdata)
{
    struct offer *offer = userdata;

    offer->is_registering = false;
    note_problem(offer, problem);
    offer->pause_usec = reply ? 0 : MIN(2 * offer->pause_usec + USEC_PER_MSEC, REGISTRATION_PAUSE_USEC);
    offer->register_at_usec = steady_usec() + (reply ? REGISTRATION_PAUSE_USEC : offer->pause_usec);
    if (reply)
        log_line("offering %s", offer->name);
}

static ino_t inode_of(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? 0 : status.st_ino;
}

/* A kubelet removes every plugin's socket when it starts. */
static bool is_listening(const struct offer *offer)
{
    return offer->socket_inode && offer->socket_inode == inode_of(offer->socket_path);
}

static void keep_registered(struct offer *offer)
{
    auto_free char *kubelet = must_format("%s/device-plugins/kubelet.sock", offer->node->kubelet_directory);
    struct allot_error err;

    if (offer->is_registering)
        return;
    if (!is_listening(offer)) {
        offer->socket_inode = offer->register_at_usec = offer->pause_usec = 0;
        if (grpc_server_listen(offer->server, offer->socket_path, &err) < 0) {
            note_problem(offer, err.message);
            return;
        }
        offer->socket_inode = inode_of(offer->socket_path);
    }
    if (offer->register_at_usec && (offer->watchers.size > 0 || steady_usec() < offer->register_at_usec))
        return;

    V1beta1__RegisterRequest request = V1BETA1__REGISTER_REQUEST__INIT;
    request.version = "v1beta1";
    request.endpoint = basename(offer->socket_path);
    request.resource_name = offer->name;
    request.options = (V1beta1__Options *)&offer_options;
    offer->is_registering = true;
    grpc_ask(offer->node->event, kubelet, "/v1beta1.Registration/Register", &request.base,
             &v1beta1__empty__descriptor, on_registered, offer);
}

struct offer *offers_find(const struct node *node, const char *name)
{
    struct offer *offer = node->offers;

    while (offer && strcmp(offer->name, name) != 0)
        offer = offer->next;
    return offer;
}

static void ensure_offer(struct node *node, const char *name, const char *resource)
{
    if (offers_find(node, name))
        return;

    /* Numbered, since a name may be longer than a socket's path can be. */
    struct offer *offer;
    int count;
    LL_COUNT(node->offers, offer, count);
    offer = must_calloc(1, sizeof *offer);
    *offer = (struct offer){
        node, must(strdup(name)),
        .socket_path = must_format("%s/device-plugins/allot-%d.sock", node->kubelet_directory, count),
        .server = grpc_server_new(node->event, service_methods, offer)};
    text_assign(&offer->resource, resource);
    LL_APPEND(node->offers, offer);
}

static void withdraw(struct offer *offer)
{
    if (is_listening(offer))
        unlink(offer->socket_path);
    offer->socket_inode = 0;
    grpc_server_stop_listening(offer->server);
    VECTOR_FOREACH(struct grpc_call *, watcher, &offer->watchers)
        grpc_fail(*watcher, GRPC_UNAVAILABLE, "%s is no longer offered", offer->name);
    buffer_clear(&offer->watchers);
}

static int on_look_due(sd_event_source *source, uint64_t usec, void *node)
{
    offers_refresh(node);
    return 0;
}

void offers_refresh(struct node *node)
{
    bool has_cards = false, is_settled = true;

    POOL_FOREACH(device, node) {
        auto_free char *name = names_of(node, device->resource);

        ensure_offer(node, name, device->resource);
        has_cards |= device->takes_bitstreams;
    }
    if (has_cards)
        bitstreams_scan(node);
    PAIRS_FOREACH(name, file, &node->bitstreams)
        ensure_offer(node, name, nullptr);

    for (struct offer *offer = node->offers; offer; offer = offer->next) {
        drop_lost_watchers(offer);
        tell_devices(offer, nullptr);
        /* Bitstreams come and go for ever, and each that is offered costs descriptors. */
        if (!offer->resource && !pairs_find(&node->bitstreams, offer->name)) {
            withdraw(offer);
        } else {
            keep_registered(offer);
            is_settled &= offer->watchers.size > 0;
        }
    }
    timer_set(node->event, &node->offers_timer, is_settled ? LOOK_USEC : EAGER_LOOK_USEC, on_look_due, node);
}

bool offers_are_heard_for(const struct node *node, const char *id)
{
    const struct pool_device *device = pool_find(node, id);
    if (!device)
        return true;

    auto_free char *name = names_of(node, device->resource);
    VECTOR_FOREACH(struct grpc_call *, watcher, &offers_find(node, name)->watchers)
        if (!grpc_is_abandoned(*watcher))
            return true;
    return false;
}

void offers_withdraw(const struct node *node)
{
    for (struct offer *offer = node->offers; offer; offer = offer->next)
        withdraw(offer);
}
