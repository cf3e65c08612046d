#include "model/machine.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

void machine_init(struct machine *machine, uint64_t vcores, uint64_t memory_mib)
{
    *machine = (struct machine){
        .resources = {[VCORES_INDEX] = {RESOURCE_VCORES, .total = vcores, .unit = 1},
                      [MEMORY_INDEX] = {RESOURCE_MEMORY, .total = memory_mib, .unit = 1}},
        .n_resources = 2,
    };
}

void machine_done(struct machine *machine)
{
    while (machine->devices)
        machine_remove_device(machine, machine->devices);
}

int machine_find_resource(const struct machine *machine, const char *name)
{
    for (size_t i = 0; i < machine->n_resources; i++)
        if (strcmp(machine->resources[i].name, name) == 0)
            return (int)i;
    return -ENOENT;
}

int machine_ensure_resource(struct machine *machine, const char *name)
{
    int index = machine_find_resource(machine, name);
    if (index >= 0)
        return index;
    if (machine->n_resources == RESOURCES_MAX)
        return -ENOSPC;

    snprintf(machine->resources[machine->n_resources].name, sizeof machine->resources->name, "%s", name);
    machine->resources[machine->n_resources].unit =
        machine->shares_gpus && strcmp(name, RESOURCE_GPU) == 0 ? WHOLE_DEVICE : 1;
    return (int)machine->n_resources++;
}

const char *resource_pool(const struct resource *resource)
{
    const char *mark = strchr(resource->name, POOL_MARK);

    return mark ? mark + 1 : NULL;
}

struct short_text resource_public_name(const struct resource *resource)
{
    struct short_text name;

    snprintf(name.text, sizeof name.text, "%.*s",
             (int)(strchrnul(resource->name, POOL_MARK) - resource->name), resource->name);
    return name;
}

void machine_supply(const struct machine *machine, struct supply ret_supply[RESOURCES_MAX])
{
    for (size_t i = 0; i < machine->n_resources; i++) {
        const struct resource *resource = &machine->resources[i];
        /* More can be in use than there is, after a restart with a smaller total. */
        uint64_t free = resource->total > resource->used ? resource->total - resource->used : 0;

        ret_supply[i] = resource->of_devices
                            ? (struct supply){0}
                            : (struct supply){resource->total, resource->total, free, resource->used};
    }
    MACHINE_FOREACH_DEVICE(device, machine) {
        struct supply *supply = &ret_supply[device->resource];
        uint64_t unit = machine->resources[device->resource].unit;

        supply->n_devices++;
        supply->total += unit;
        supply->in_service += device_in_service(device) ? unit : 0;
        supply->free += machine_amount_of(machine, device, device_room(device));
        supply->used += machine_amount_of(machine, device, device->held_share);
        supply->is_uneven |= device->bookings.size > 0 ||
                             (device->holder && device->held_share < WHOLE_DEVICE) ||
                             device->holdings.size > sizeof(struct holding);
    }
}

uint64_t machine_amount_of(const struct machine *machine, const struct device *device, uint64_t share)
{
    return share * machine->resources[device->resource].unit / WHOLE_DEVICE;
}

struct short_text machine_format_amount(const struct machine *machine, size_t resource, uint64_t amount)
{
    uint64_t unit = machine->resources[resource].unit;
    struct short_text result = format_amount(machine->resources[resource].name, amount / unit);

    if (amount % unit)
        snprintf(result.text, sizeof result.text, "%.12g", (double)amount / (double)unit);
    return result;
}

uint64_t device_share_of(const struct device *device, uint64_t job_id)
{
    VECTOR_FOREACH(const struct holding, holding, &device->holdings)
        if (holding->job_id == job_id)
            return holding->share;
    return 0;
}

struct device *machine_device(const struct machine *machine, const char *id)
{
    struct device *device;

    HASH_FIND_STR(machine->devices, id, device);
    return device;
}

struct device *machine_find_device(const struct machine *machine, const char *id_or_name)
{
    struct device *exact = machine_device(machine, id_or_name);
    if (exact)
        return exact;

    MACHINE_FOREACH_DEVICE(device, machine)
        if (strcasecmp(device->name, id_or_name) == 0 || strcasecmp(device->id, id_or_name) == 0)
            return device;
    return NULL;
}

struct device *machine_append_device(struct machine *machine, const char *id)
{
    struct device *device = machine_device(machine, id);

    if (device) {
        HASH_DEL(machine->devices, device);
    } else {
        device = must_calloc(1, sizeof *device);
        text_assign(&device->id, id);
        text_assign(&device->name, id);
    }
    machine->generation++;
    HASH_ADD_KEYPTR(hh, machine->devices, device->id, strlen(device->id), device);
    return device;
}

void machine_remove_device(struct machine *machine, struct device *device)
{
    machine->generation++;
    HASH_DEL(machine->devices, device);
    device_done(device);
    free(device);
}

bool node_parse(const char *text, struct node_range *ret_node)
{
    char *end;

    if ((text[0] != 'c' && text[0] != 'b') || text[1] != ' ' || !isdigit((unsigned char)text[2]))
        return false;
    unsigned long major = strtoul(text + 2, &end, 10);
    if (end[0] != ':' || !isdigit((unsigned char)end[1]))
        return false;
    unsigned long minor = strtoul(end + 1, &end, 10);

    *ret_node = (struct node_range){(uint32_t)text[0], (uint32_t)major, (uint32_t)minor, (uint32_t)minor};
    /* The kernel has 12 bits for one and 20 for the other. */
    return !*end && major < 1U << 12 && minor < 1U << 20;
}

struct short_text node_format(struct node_range node)
{
    struct short_text text;

    snprintf(text.text, sizeof text.text, "%c %u:%u", (char)node.type, node.major, node.first_minor);
    return text;
}

void device_done(struct device *device)
{
    free(device->id);
    free(device->name);
    free(device->plugin);
    free(device->fault);
    free(device->drain_reason);
    buffer_clear(&device->nodes);
    buffer_clear(&device->paths);
    buffer_clear(&device->shared_nodes);
    buffer_clear(&device->attributes);
    buffer_clear(&device->readings);
    buffer_clear(&device->processes);
    buffer_clear(&device->links);
    buffer_clear(&device->bitstream);
    buffer_clear(&device->outsiders);
    free(device->occupation);
    buffer_clear(&device->holdings);
    buffer_clear(&device->bookings);
}

const char *device_attribute(const struct device *device, const char *name)
{
    return pairs_find(&device->attributes, name);
}

bool device_is_partition(const struct device *device)
{
    return device_attribute(device, "partition") != NULL;
}

bool devices_are_alike(const struct device *a, const struct device *b)
{
    return device_is_partition(a) == device_is_partition(b) &&
           strcmp(device_attribute(a, "vendor") ?: "", device_attribute(b, "vendor") ?: "") == 0;
}

unsigned device_link(const struct device *a, const struct device *b)
{
    if (a->position < b->position)
        return device_link(b, a);

    const uint16_t *row = (const void *)a->links.data;
    return a->fabric == b->fabric && b->position < a->links.size / sizeof *row ? row[b->position] : 0;
}

const char *device_state_name(const struct device *device)
{
    if (device->is_fenced)
        return "fenced";
    if (device->is_programming)
        return "programming";
    if (device->holder && device->releasing)
        return "releasing";
    if (device->drain_reason)
        return device->holder ? "draining" : "drained";
    if (device->health != HEALTH_OK)
        return "offline";
    return device->holder ? "busy" : device->occupation ? "occupied" : "free";
}

const char *device_reason(const struct device *device)
{
    return device->drain_reason ?: device->fault ?: device->occupation;
}
