#include "pods.h"

#include "api/podresources.pb-c.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "bitstreams.h"
#include "model/job.h"
#include "offers.h"

struct inquiry {
    struct node *node;
    pods_handler *handle;
};

static void add_container(const struct node *node, const V1__Pod *pod, const V1__Container *listed,
                          struct buffer *containers)
{
    struct container container = {};

    /* A device is listed once for each of its NUMA nodes. */
    for (size_t i = 0; i < listed->n_devices; i++)
        for (size_t j = 0; j < listed->devices[i]->n_ids; j++) {
            const char *resource_name = listed->devices[i]->resource_name, *id = listed->devices[i]->ids[j];

            if (is_bitstream_resource(resource_name)) {
                strings_add(&container.tickets, resource_name);
                strings_add(&container.tickets, id);
            } else if (offers_find(node, resource_name) && !strings_contain(&container.ids, id)) {
                strings_add(&container.ids, id);
            }
        }
    if (container.ids.size + container.tickets.size == 0)
        return;

    auto_free char *name = must_format("%s/%s/%s", pod->pod_namespace, pod->name, listed->name);
    container.name = must(strndup(name, JOB_NAME_MAX_BYTES));
    buffer_append(containers, &container, sizeof container);
}

static void on_listed(const void *reply, const char *problem, void *userdata)
{
    auto_free struct inquiry *inquiry = userdata;
    const V1__PodList *list = reply;
    struct buffer containers = {};

    for (size_t i = 0; list && i < list->n_pods; i++)
        for (size_t j = 0; j < list->pods[i]->n_containers; j++)
            add_container(inquiry->node, list->pods[i], list->pods[i]->containers[j], &containers);
    inquiry->handle(inquiry->node, containers, problem);
}

void pods_list(struct node *node, pods_handler *handle)
{
    auto_free char *path = must_format("%s/pod-resources/kubelet.sock", node->kubelet_directory);
    struct inquiry *inquiry = must_calloc(1, sizeof *inquiry);
    V1__ListRequest request = V1__LIST_REQUEST__INIT;

    *inquiry = (struct inquiry){node, handle};
    grpc_ask(node->event, path, "/v1.PodResourcesLister/List", &request.base, &v1__pod_list__descriptor,
             on_listed, inquiry);
}

void pods_clear(struct buffer *containers)
{
    VECTOR_FOREACH(struct container, container, containers) {
        free(container->name);
        buffer_clear(&container->ids);
        buffer_clear(&container->tickets);
    }
    buffer_clear(containers);
}
