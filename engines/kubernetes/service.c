#include "service.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "keeper.h"
#include "offers.h"
#include "placement/placement.h"
#include "pool.h"

static void get_options(struct grpc_call *call, const void *request, void *offer)
{
    grpc_reply(call, &offer_options.base);
}

static void list_and_watch(struct grpc_call *call, const void *request, void *offer)
{
    offer_add_watcher(offer, call);
}

static bool is_among(const char *id, char *const *ids, size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++)
        if (strcmp(ids[i], id) == 0)
            return true;
    return false;
}

static bool check_choice(const struct offer *offer, struct grpc_call *call, const V1beta1__Choice *choice)
{
    if (!offer_check_ids(offer, call, choice->available, choice->n_available) ||
        !offer_check_ids(offer, call, choice->must_include, choice->n_must_include))
        return false;

    size_t most = choice->n_available;
    for (size_t i = 0; i < choice->n_must_include; i++)
        most += !is_among(choice->must_include[i], choice->available, choice->n_available);
    if (choice->size >= (int32_t)choice->n_must_include && choice->size <= (int32_t)most)
        return true;
    grpc_fail(call, GRPC_INVALID_ARGUMENT, "cannot choose %d of %zu devices, of which %zu must be included",
              choice->size, most, choice->n_must_include);
    return false;
}

/* The kubelet may offer only one NUMA node's devices, and the other free ones then count as left for later.
 */
static void choose(const struct offer *offer, const V1beta1__Choice *choice, V1beta1__DeviceIds *answer)
{
    size_t most = offer->node->devices.size / sizeof(struct pool_device) + 1, n = 0;
    auto_free const struct pool_device **field = must_calloc(most, sizeof(struct pool_device *));
    auto_free uint8_t *roles = must_calloc(most, sizeof *roles);
    auto_free bool *chosen = must_calloc(most, sizeof *chosen);

    answer->ids = must_calloc(most, sizeof(char *));
    POOL_FOREACH(device, offer->node) {
        roles[n] = is_among(device->id, choice->must_include, choice->n_must_include) ? PLACEMENT_REQUIRED
                   : is_among(device->id, choice->available, choice->n_available)     ? PLACEMENT_CANDIDATE
                                                                                      : PLACEMENT_BYSTANDER;
        if (strcmp(device->resource, offer->resource) == 0 &&
            (roles[n] != PLACEMENT_BYSTANDER || (!device->is_held && !device->trouble)))
            field[n++] = device;
    }

    auto_free uint16_t *scores = must_calloc(n * n + 1, sizeof *scores);
    for (size_t a = 0; a < n; a++)
        for (size_t b = 0; b < a; b++)
            scores[a * n + b] = scores[b * n + a] = pool_link(field[a], field[b]);
    if ((size_t)choice->size > choice->n_must_include)
        placement_choose(&(struct placement){n, scores, roles, (size_t)choice->size - choice->n_must_include},
                         chosen);
    for (size_t i = 0; i < n; i++)
        if (chosen[i] || roles[i] == PLACEMENT_REQUIRED)
            answer->ids[answer->n_ids++] = (char *)field[i]->id;
}

/* A bitstream's tickets are all alike, so for those it prefers none. */
static void get_preferred(struct grpc_call *call, const void *request, void *userdata)
{
    const V1beta1__Choices *choices = request;
    const struct offer *offer = userdata;

    if (!service_check_container_count(call, choices->n_containers))
        return;
    for (size_t i = 0; i < choices->n_containers; i++)
        if (!check_choice(offer, call, choices->containers[i]))
            return;

    V1beta1__DeviceIds answers[CONTAINERS_MAX], *pointers[CONTAINERS_MAX];
    V1beta1__ContainerDevices reply = V1BETA1__CONTAINER_DEVICES__INIT;
    reply.containers = pointers;
    reply.n_containers = choices->n_containers;
    for (size_t i = 0; i < choices->n_containers; i++) {
        v1beta1__device_ids__init(pointers[i] = &answers[i]);
        if (offer->resource)
            choose(offer, choices->containers[i], &answers[i]);
    }
    grpc_reply(call, &reply.base);
    for (size_t i = 0; i < reply.n_containers; i++)
        free(answers[i].ids);
}

static void pre_start(struct grpc_call *call, const void *request, void *offer)
{
    const V1beta1__DeviceIds *devices = request;

    if (offer_check_ids(offer, call, devices->ids, devices->n_ids))
        keeper_await_start(offer, call, devices->ids, devices->n_ids);
}

bool service_check_container_count(struct grpc_call *call, size_t count)
{
    if (count > CONTAINERS_MAX)
        grpc_fail(call, GRPC_INVALID_ARGUMENT, "a request may be for up to %d containers", CONTAINERS_MAX);
    return count <= CONTAINERS_MAX;
}

const struct grpc_method service_methods[] = {
    {"/v1beta1.DevicePlugin/GetDevicePluginOptions", &v1beta1__empty__descriptor, get_options},
    {"/v1beta1.DevicePlugin/ListAndWatch", &v1beta1__empty__descriptor, list_and_watch},
    {"/v1beta1.DevicePlugin/GetPreferredAllocation", &v1beta1__choices__descriptor, get_preferred},
    {"/v1beta1.DevicePlugin/Allocate", &v1beta1__container_devices__descriptor, service_allocate},
    {"/v1beta1.DevicePlugin/PreStartContainer", &v1beta1__device_ids__descriptor, pre_start},
    {},
};
