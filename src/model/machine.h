/* What the machine has to give: countable resources, and the devices that make up some of them. */
#pragma once

#include "base/buffer.h"
#include "model/resource.h"

#include <uthash.h>

#define RESOURCES_MAX 128
#define DEVICES_MAX 1024
#define DEVICE_ID_MAX 128
#define POOL_NAME_MAX 32
/* A pool's devices count as a resource of their own: "gpu@yarn". */
#define POOL_MARK '@'

/* Parts of one device are counted in thousandths. */
#define WHOLE_DEVICE 1000

/* Every machine has these two, first. */
enum {
    VCORES_INDEX,
    MEMORY_INDEX
};

/* Device numbers as the kernel checks them. The store keeps arrays of these as they are. */
struct node_range {
    uint32_t type; /* 'c' or 'b' */
    uint32_t major;
    uint32_t first_minor;
    uint32_t last_minor;
};

enum device_health {
    HEALTH_UNKNOWN,
    HEALTH_OK,
    HEALTH_FAULTY
};

/* A process that the driver says is using a device. */
struct device_process {
    uint32_t pid;
    uint32_t uid;
    uint64_t memory_mib; /* 0: unknown */
    char name[16];
};

struct holding {
    uint64_t job_id;
    uint64_t share; /* up to WHOLE_DEVICE */
};

struct booking {
    uint64_t job_id;
    uint32_t uid;
    uint64_t starts_usec, ends_usec;
};

struct device {
    char *id;
    char *name;
    char *plugin; /* the key of the config entry that reports it */
    size_t resource;
    struct buffer nodes;        /* of struct node_range */
    struct buffer shared_nodes; /* likewise: those that other devices have too */
    struct buffer paths;        /* strings */
    struct buffer attributes;   /* strings: name, value, name, ... */
    struct buffer readings;     /* likewise */
    struct buffer processes;    /* of struct device_process */

    /* Links are known only between the devices of one report. */
    const void *fabric;
    size_t position;
    struct buffer links; /* of uint16_t: its score with each device before it */

    bool takes_bitstreams;
    struct buffer bitstream; /* what it is known to hold; see bitstream.h */
    bool is_programming;
    unsigned failed_loads; /* in a row */

    enum device_health health;
    char *fault;        /* why its health is not OK */
    char *drain_reason; /* NULL unless drained */
    bool is_fenced;     /* drained because it failed, not by an admin */
    bool confirmed;     /* a plugin has reported it since the daemon started */
    bool obsolete;      /* to be forgotten as soon as no job holds it */

    struct buffer outsiders; /* of struct device_process: those outside allot that are using it */
    char *occupation;        /* names them, if they keep it out of service */
    uint64_t read_usec;      /* the date of its readings and processes */

    struct buffer holdings; /* of struct holding; several only if they all asked to share */
    uint64_t holder;        /* the first one's job, or 0 */
    uint64_t held_share;    /* their sum */
    bool releasing;         /* its last holder is giving it back */
    bool awaits_pool;       /* it moves when its holders have gone, so no sharer may join them */
    struct buffer bookings; /* of struct booking: those that have not begun */

    UT_hash_handle hh;
};

struct resource {
    char name[RESOURCE_NAME_MAX + POOL_NAME_MAX];
    bool of_devices; /* if so, the devices say how much there is, and the two counts below are unused */
    uint64_t total;
    uint64_t used;
    uint64_t unit; /* what one of it counts as in every amount: WHOLE_DEVICE if it can be shared, else 1 */
};

struct machine {
    struct resource resources[RESOURCES_MAX];
    size_t n_resources;
    bool shares_gpus;       /* set it before they are added */
    struct device *devices; /* by id, and in the order they are handed out */
    uint64_t generation;    /* counts up whenever a device comes, goes or is described anew */
};

/* How much of one resource there is. */
struct supply {
    uint64_t total;
    uint64_t in_service; /* less what is drained or offline */
    uint64_t free;
    uint64_t used;
    size_t n_devices;
    bool is_uneven; /* some are shared or booked, so counts do not tell what fits */
};

#define MACHINE_FOREACH_DEVICE(item, machine)                                                                \
    for (struct device *item = (machine)->devices; item; item = item->hh.next)

void machine_init(struct machine *machine, uint64_t vcores, uint64_t memory_mib);
void machine_done(struct machine *machine);

/* These take a canonical name and return an index: -ENOENT if there is none, -ENOSPC if there is no room. */
int machine_find_resource(const struct machine *machine, const char *name);
int machine_ensure_resource(struct machine *machine, const char *name);

/* The pool whose devices it counts, or NULL; and its name without that. */
const char *resource_pool(const struct resource *resource);
struct short_text resource_public_name(const struct resource *resource);

void machine_supply(const struct machine *machine, struct supply ret_supply[RESOURCES_MAX]);

/* A part of one device as an amount of its resource. */
uint64_t machine_amount_of(const struct machine *machine, const struct device *device, uint64_t share);
/* "0.5", "4" or "8Gi" */
struct short_text machine_format_amount(const struct machine *machine, size_t resource, uint64_t amount);

struct device *machine_device(const struct machine *machine, const char *id);
/* As people name it: by id, else by name in any case. */
struct device *machine_find_device(const struct machine *machine, const char *id_or_name);
/* Finds or adds the device, and puts it last in order. */
struct device *machine_append_device(struct machine *machine, const char *id);
void machine_remove_device(struct machine *machine, struct device *device);

/* One device number, as "c 195:0". */
bool node_parse(const char *text, struct node_range *ret_node);
struct short_text node_format(struct node_range node);

void device_done(struct device *device);

/* NULL if it has none of that name. */
const char *device_attribute(const struct device *device, const char *name);
bool device_is_partition(const struct device *device);
/* Whether one job could use both: they have one vendor, and are both whole or both partitions. */
bool devices_are_alike(const struct device *a, const struct device *b);
/* The pair's score; 0 if it is not known. */
unsigned device_link(const struct device *a, const struct device *b);

static inline bool device_in_service(const struct device *device)
{
    return device->health == HEALTH_OK && !device->drain_reason && !device->occupation;
}

static inline bool device_is_free(const struct device *device)
{
    return device_in_service(device) && !device->holder;
}

/* The part that a job which shares could have now. */
static inline uint64_t device_room(const struct device *device)
{
    bool is_closed = device->releasing || (device->holder && device->awaits_pool);

    return device_in_service(device) && !is_closed ? WHOLE_DEVICE - device->held_share : 0;
}

/* The job's part of it; 0 if it holds none. */
uint64_t device_share_of(const struct device *device, uint64_t job_id);

const char *device_state_name(const struct device *device);
/* Why it is out of service, or NULL. */
const char *device_reason(const struct device *device);
