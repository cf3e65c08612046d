/* allotd and its devices, as this engine's programs see them. */
#pragma once

#include "base/units.h"
#include "client/client.h"

#define YARN_POOL "yarn"
/* Beside allotd's socket, and named after it: containers' sockets, and what the modules have noted. */
#define RUN_DIRECTORY_SUFFIX ".yarn"

struct yarn_device {
    const json_t *view;
    const char *id, *resource;
    bool in_pool;
    /* What YARN knows it by: its first node, as "c 195:0". A pooled device with no node gets major 0, which
     * no driver has. */
    struct short_text number;
    uint32_t major, minor;
};

struct yarn_devices {
    json_t *reply;
    struct buffer all; /* of struct yarn_device */
};

#define auto_devices __attribute__((cleanup(yarn_devices_done)))
#define auto_client __attribute__((cleanup(disconnect_client)))
#define POOL_FOREACH(device, devices, of_resource)                                                           \
    VECTOR_FOREACH(const struct yarn_device, device, &(devices)->all)                                        \
        if (device->in_pool && strcmp(device->resource, of_resource) == 0)

static inline void disconnect_client(struct allot_client **client)
{
    allot_disconnect(*client);
}

/* Waits for a daemon that is restarting, or starting beside the NodeManager. */
int connect_patiently(const char *socket_path, struct allot_client **ret_client, struct allot_error *err);

/* `method` is ListDevices or GetTopology. */
int yarn_devices_load(struct allot_client *client, const char *method, struct yarn_devices *devices,
                      struct allot_error *err);
void yarn_devices_done(struct yarn_devices *devices);
/* By any of its numbers. NULL if it is not allot's. */
const struct yarn_device *yarn_devices_find(const struct yarn_devices *devices, const char *number);
