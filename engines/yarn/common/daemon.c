#include "common/daemon.h"

#include "base/clock.h"
#include "model/machine.h"

#include <poll.h>

#define PATIENCE_USEC (30 * USEC_PER_SEC)
#define MINOR_LIMIT (1U << 20)

int connect_patiently(const char *socket_path, struct allot_client **ret_client, struct allot_error *err)
{
    for (uint64_t deadline_usec = steady_usec() + PATIENCE_USEC;; poll(NULL, 0, RECONNECT_PAUSE_MSEC)) {
        int r = allot_connect(socket_path, ret_client, err);

        if (r != -ECONNREFUSED || steady_usec() > deadline_usec)
            return r;
    }
}

static struct yarn_device *known_as(const struct yarn_devices *devices, const char *number)
{
    VECTOR_FOREACH(struct yarn_device, device, &devices->all)
        if (strcmp(device->number.text, number) == 0)
            return device;
    return NULL;
}

/* From its id and not its place in the list, since YARN keeps it while other devices come and go. */
static struct node_range invent_node(const struct yarn_devices *devices, const char *id)
{
    uint32_t hash;

    HASH_FNV(id, strlen(id), hash);
    for (;; hash++) {
        struct node_range node = {'c', 0, hash % MINOR_LIMIT, hash % MINOR_LIMIT};

        if (!known_as(devices, node_format(node).text))
            return node;
    }
}

/* allotd still lists a device that has vanished, though its replacement may have taken its number. */
static void add_device(struct yarn_devices *devices, const struct yarn_device *device)
{
    struct yarn_device *rival = known_as(devices, device->number.text);

    if (!rival)
        buffer_append(&devices->all, device, sizeof *device);
    else if (strcmp(json_text_at(device->view, "health"), "ok") == 0)
        *rival = *device;
}

int yarn_devices_load(struct allot_client *client, const char *method, struct yarn_devices *devices,
                      struct allot_error *err)
{
    int r = client_call(client, method, json_object(), CALL_BRIEF, &devices->reply, err);
    const json_t *view;
    size_t i;

    json_array_foreach(json_object_get(devices->reply, "devices"), i, view) {
        struct yarn_device device = {view, json_text_at(view, "id"), json_text_at(view, "resource"),
                                     strcmp(json_text_at(view, "pool"), YARN_POOL) == 0};
        struct node_range node;

        if (!node_parse(json_string_value(json_array_get(json_object_get(view, "numbers"), 0)) ?: "",
                        &node)) {
            if (!device.in_pool)
                continue;
            node = invent_node(devices, device.id);
        }
        device.number = node_format(node);
        device.major = node.major;
        device.minor = node.first_minor;
        add_device(devices, &device);
    }
    return r;
}

void yarn_devices_done(struct yarn_devices *devices)
{
    json_decref(devices->reply);
    buffer_clear(&devices->all);
}

const struct yarn_device *yarn_devices_find(const struct yarn_devices *devices, const char *number)
{
    const struct yarn_device *known = known_as(devices, number);
    if (known)
        return known;

    VECTOR_FOREACH(const struct yarn_device, device, &devices->all) {
        auto_buffer struct buffer numbers = {0};

        json_to_strings(json_object_get(device->view, "numbers"), &numbers);
        if (strings_contain(&numbers, number))
            return device;
    }
    return NULL;
}
