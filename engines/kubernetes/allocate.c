/* Allocate: what a container needs for its devices. It takes none of them; that waits until the container
 * starts. */
#include "allotd.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "keeper.h"
#include "loop/events.h"
#include "marks.h"
#include "offers.h"
#include "pool.h"
#include "service.h"

/* A failure ends the pod, so this outlasts a restart of allotd. The kubelet admits no other pod meanwhile. */
#define PATIENCE_USEC (30 * USEC_PER_SEC)
#define PAUSE_USEC (100 * USEC_PER_MSEC)

struct allocation {
    struct offer *offer;
    struct grpc_call *call;
    const V1beta1__ContainerDevices *request;
    V1beta1__Grants
        *reply; /* for the containers so far; all of it is allocated, as if it had been unpacked */
    uint64_t deadline_usec;
    sd_event_source *timer;
};

static void *new_message(const ProtobufCMessageDescriptor *descriptor)
{
    void *message = must_calloc(1, descriptor->sizeof_message);

    protobuf_c_message_init(descriptor, message);
    return message;
}

/* Appends a new message to a repeated field, and gives it. */
#define ADD(message, field, descriptor)                                                                      \
    ((message)->field = must(reallocarray((message)->field, (message)->n_##field + 1, sizeof(void *))),      \
     (message)->field[(message)->n_##field++] = new_message(descriptor))

static char *bytes_of(const json_t *string)
{
    return json_dup_bytes(string) ?: must(strdup(""));
}

/* Takes the paths. */
static void add_mount(V1beta1__Grant *grant, char *host_path, char *container_path, bool read_only)
{
    V1beta1__Mount *mount = ADD(grant, mounts, &v1beta1__mount__descriptor);

    mount->host_path = host_path;
    mount->container_path = container_path;
    mount->read_only = read_only;
}

static void add_spec(V1beta1__Grant *grant, const json_t *spec)
{
    const char *name;
    json_t *item;
    size_t i;

    json_object_foreach(json_object_get(spec, "environment"), name, item) {
        V1beta1__Variable *variable = ADD(grant, variables, &v1beta1__variable__descriptor);

        variable->name = must(strdup(name));
        variable->value = bytes_of(item);
    }
    json_array_foreach(json_object_get(spec, "nodes"), i, item) {
        V1beta1__Node *node = ADD(grant, nodes, &v1beta1__node__descriptor);

        node->host_path = bytes_of(item);
        node->container_path = bytes_of(item);
        node->permissions = must(strdup("rw"));
    }
    json_array_foreach(json_object_get(spec, "mounts"), i, item)
        add_mount(grant, bytes_of(json_object_get(item, "host_path")),
                  bytes_of(json_object_get(item, "container_path")),
                  json_is_true(json_object_get(item, "read_only")));
    json_array_foreach(json_object_get(spec, "cdi_devices"), i, item) {
        V1beta1__CdiDevice *device = ADD(grant, cdi_devices, &v1beta1__cdi_device__descriptor);

        device->name = bytes_of(item);
    }
}

static void warn_of_gaps(struct offer *offer, const json_t *spec)
{
    auto_buffer struct buffer gaps = {}, text = {};

    json_to_strings(json_object_get(spec, "warnings"), &gaps);
    if (*json_text_at(spec, "runtime"))
        buffer_printf(&gaps, "its pods need a RuntimeClass for %s%c", json_text_at(spec, "runtime"), '\0');
    if (json_array_size(json_object_get(spec, "volumes")) > 0)
        strings_add(&gaps, "its plugin's volumes cannot be given to a pod");
    strings_join(&gaps, "; ", &text);
    if (text_assign(&offer->warning, text.data) && text.data)
        log_line("%s: %s", offer->name, text.data);
}

static void end(struct allocation *allocation)
{
    protobuf_c_message_free_unpacked(&allocation->reply->base, nullptr);
    source_clear(&allocation->timer);
    free(allocation);
}

static int proceed(sd_event_source *source, uint64_t usec, void *userdata);

static void on_spec(json_t *reply, const char *problem, void *userdata)
{
    struct allocation *allocation = userdata;
    if (problem) {
        grpc_fail(allocation->call, GRPC_UNAVAILABLE, "%s", problem);
        end(allocation);
        return;
    }

    const V1beta1__DeviceIds *devices = allocation->request->containers[allocation->reply->n_containers];
    V1beta1__Grant *grant = ADD(allocation->reply, containers, &v1beta1__grant__descriptor);
    add_spec(grant, json_object_get(reply, "spec"));
    for (size_t i = 0; i < devices->n_ids; i++)
        add_mount(grant, must(strdup(MARK_SOURCE)), marks_path(allocation->offer->node, devices->ids[i]),
                  true);
    warn_of_gaps(allocation->offer, json_object_get(reply, "spec"));
    proceed(nullptr, 0, allocation);
}

/* Some plugins change a device when they are asked about it, so its last holder must have gone. NULL if none
 * is in the way. */
static const char *find_unready(const struct node *node, const V1beta1__DeviceIds *devices)
{
    for (size_t i = 0; i < devices->n_ids; i++) {
        const struct pool_device *device = pool_find(node, devices->ids[i]);

        if (device && device->is_held && device->needs_preparing)
            return device->id;
    }
    return nullptr;
}

static int proceed(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct allocation *allocation = userdata;
    struct node *node = allocation->offer->node;
    V1beta1__Grants *reply = allocation->reply;

    while (!allocation->offer->resource && reply->n_containers < allocation->request->n_containers)
        ADD(reply, containers, &v1beta1__grant__descriptor);
    if (reply->n_containers == allocation->request->n_containers) {
        grpc_reply(allocation->call, &reply->base);
        end(allocation);
        return 0;
    }

    const V1beta1__DeviceIds *devices = allocation->request->containers[reply->n_containers];
    const char *unready = find_unready(node, devices);
    if (unready && steady_usec() > allocation->deadline_usec) {
        grpc_fail(allocation->call, GRPC_UNAVAILABLE, "the last holder of %s has not let go of it", unready);
        end(allocation);
    } else if (unready) {
        timer_set(node->event, &allocation->timer, PAUSE_USEC, proceed, allocation);
    } else {
        json_t *ids = json_array();

        for (size_t i = 0; i < devices->n_ids; i++)
            json_array_append_new(ids, json_bytes(devices->ids[i]));
        allotd_call(node, "GetRuntimeSpec", json_pack("{s:o, s:b}", "devices", ids, "prepare", true),
                    PATIENCE_USEC, on_spec, allocation);
    }
    return 0;
}

static bool check_devices(const struct offer *offer, struct grpc_call *call,
                          const V1beta1__DeviceIds *devices)
{
    if (!offer_check_ids(offer, call, devices->ids, devices->n_ids))
        return false;
    for (size_t i = 0; offer->resource && i < devices->n_ids; i++) {
        const struct pool_device *device = pool_find(offer->node, devices->ids[i]);

        if (device->trouble) {
            grpc_fail(call, GRPC_FAILED_PRECONDITION, "%s is out of service: %s", device->id,
                      device->trouble);
            return false;
        }
    }
    return true;
}

void service_allocate(struct grpc_call *call, const void *message, void *userdata)
{
    const V1beta1__ContainerDevices *request = message;
    struct offer *offer = userdata;

    if (!service_check_container_count(call, request->n_containers))
        return;
    for (size_t i = 0; i < request->n_containers; i++)
        if (!check_devices(offer, call, request->containers[i]))
            return;
    for (size_t i = 0; offer->resource && i < request->n_containers; i++)
        for (size_t j = 0; j < request->containers[i]->n_ids; j++)
            keeper_note_allocation(offer->node, request->containers[i]->ids[j]);

    struct allocation *allocation = must_calloc(1, sizeof *allocation);
    *allocation = (struct allocation){offer, call, request, new_message(&v1beta1__grants__descriptor),
                                      steady_usec() + PATIENCE_USEC};
    proceed(nullptr, 0, allocation);
}
