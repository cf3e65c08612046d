/* All of the plugin's state. It is one thread on one event loop, and keeps nothing that a restart would miss:
 * allotd has the claims, and the kubelet has the pods. */
#pragma once

#include "base/buffer.h"
#include "grpc/grpc.h"
#include "protocol/json.h"

#define KUBERNETES_POOL "kubernetes"

struct keeper;
struct offer;

struct node {
    sd_event *event;
    char *kubelet_directory;
    const char *bitstream_directory;
    struct buffer names; /* pairs: allot's resource, and what the admin has called it in Kubernetes */

    const char *allotd_socket;
    int idle_allotd_fd; /* a connection that is between calls, or -1 */

    json_t *pool;          /* allotd's last reply to GetPool; NULL before the first */
    struct buffer devices; /* of struct pool_device, which point into that */
    char *pool_problem;    /* why that is out of date, or NULL */
    sd_event_source *pool_timer;

    struct offer *offers;
    struct buffer bitstreams; /* pairs: each one's resource, and its file's name */
    char *bitstreams_problem;
    sd_event_source *offers_timer;

    struct keeper *keeper;
};
