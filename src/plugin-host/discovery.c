#include "plugin-host/discovery.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "model/machine.h"
#include "plugin-host/collect.h"
#include "plugin-host/pci.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

struct found {
    struct pci_place place;
    uint16_t *links; /* to each device before it */
};

struct discovery {
    struct allot_device_sink sink;
    json_t *devices;
    json_t *positions; /* by id */
    uint64_t began_usec;
    size_t n_found;
    struct found found[DEVICES_MAX];
};

static void add_nodes(json_t *report, const char *key, const struct allot_node *nodes, size_t n_nodes)
{
    json_t *ranges = collect_array(report, key);

    for (size_t i = 0; i < n_nodes; i++) {
        struct allot_error problem;

        json_array_append_new(json_object_get(report, "paths"), json_bytes(nodes[i].path ?: ""));
        if (collect_node(ranges, &nodes[i], &problem) < 0 && !json_object_get(report, "fault"))
            json_object_set_new(report, "fault", json_bytes(problem.message));
    }
}

/* The first of a name stands. */
static void add_pair(struct buffer *pairs, const char *name, const char *value)
{
    if (name && value && !pairs_find(pairs, name)) {
        strings_add(pairs, name);
        strings_add(pairs, value);
    }
}

static json_t *view_attributes(const struct allot_device *device, const struct pci_place *place)
{
    auto_buffer struct buffer pairs = {0};
    auto_free char *numa_node = place->numa_node < 0 ? NULL : must_format("%ld", place->numa_node);

    for (size_t i = 0; i < device->n_attributes; i++)
        add_pair(&pairs, device->attributes[i].name, device->attributes[i].value);
    add_pair(&pairs, "pci", place->address);
    add_pair(&pairs, "numa", numa_node);
    return json_from_strings(&pairs);
}

static json_t *view_readings(const struct allot_device *device)
{
    auto_buffer struct buffer pairs = {0};

    for (size_t i = 0; i < device->n_readings; i++) {
        auto_free char *value = must_format("%.12g", device->readings[i].value);

        if (isfinite(device->readings[i].value))
            add_pair(&pairs, device->readings[i].name, value);
    }
    return json_from_strings(&pairs);
}

/* Drivers have given pids that were scrambled, or of another namespace. */
static json_t *view_processes(const struct allot_device *device)
{
    json_t *list = json_array();

    for (size_t i = 0; i < device->n_processes; i++) {
        const struct allot_process *process = &device->processes[i];
        auto_free char *path = must_format("/proc/%" PRIu32 "/status", process->pid);
        auto_buffer struct buffer status = {0};

        file_read(AT_FDCWD, path, SIZE_MAX, &status);
        const char *uid = text_field(buffer_text(&status), "Uid:");
        const char *line = text_field(buffer_text(&status), "Name:\t");
        auto_free char *name = line ? must(strndup(line, strcspn(line, "\n"))) : NULL;
        if (uid && name)
            json_array_append_new(list, json_pack("{s:I, s:I, s:o, s:I}", "pid", (json_int_t)process->pid,
                                                  "uid", strtoll(uid, NULL, 10), "name", json_bytes(name),
                                                  "memory", (json_int_t)(process->memory_bytes >> 20)));
    }
    return list;
}

static void add_users(json_t *report, const struct allot_device *device, uint64_t began_usec)
{
    json_t *users = collect_array(report, "users");

    for (size_t i = 0; i < device->n_users; i++)
        json_array_append_new(users, json_integer(device->users[i]));
    json_object_set_new(report, "knows_users", json_boolean(device->knows_users));
    json_object_set_new(report, "began_usec", json_integer((json_int_t)began_usec));
}

static void add_device(struct allot_device_sink *sink, const struct allot_device *as_built)
{
    struct discovery *discovery = (struct discovery *)sink;
    struct allot_device device = {0};

    /* The first members were read whatever the size said, and still are. */
    memcpy(&device, as_built,
           MIN(MAX(as_built->size, offsetof(struct allot_device, failure)), sizeof device));
    struct pci_place place = pci_locate(device.sysfs_path);
    json_t *report =
        json_pack("{s:o*, s:o*, s:o*, s:o*, s:[], s:o, s:o, s:o}", "id", json_bytes(device.id), "name",
                  json_bytes(device.name), "fault", json_bytes(device.fault), "failure",
                  json_bytes(device.failure), "paths", "attributes", view_attributes(&device, &place),
                  "readings", view_readings(&device), "processes", view_processes(&device));
    add_nodes(report, "nodes", device.nodes, device.n_nodes);
    add_nodes(report, "shared_nodes", device.shared_nodes, device.n_shared_nodes);
    add_users(report, &device, discovery->began_usec);
    json_array_append_new(discovery->devices, report);

    if (discovery->n_found == DEVICES_MAX) {
        free(place.path);
        return;
    }
    if (device.id && !json_object_get(discovery->positions, device.id))
        json_object_set_new_nocheck(discovery->positions, device.id,
                                    json_integer((json_int_t)discovery->n_found));
    discovery->found[discovery->n_found] =
        (struct found){place, must_calloc(discovery->n_found + 1, sizeof(uint16_t))};
    discovery->n_found++;
}

static void add_link(struct allot_device_sink *sink, const char *id, const char *other_id, unsigned score)
{
    struct discovery *discovery = (struct discovery *)sink;
    const json_t *one = json_object_get(discovery->positions, id),
                 *other = json_object_get(discovery->positions, other_id);
    size_t a = (size_t)json_integer_value(one), b = (size_t)json_integer_value(other);

    if (one && other && a != b)
        discovery->found[MAX(a, b)].links[MIN(a, b)] = (uint16_t)MIN(score, UINT16_MAX);
}

/* src/plugins/reports.c reads this form. */
static void write_links(const struct discovery *discovery, size_t position)
{
    const struct found *device = &discovery->found[position];
    auto_buffer struct buffer text = {0};
    bool has_any = false;

    for (size_t i = 0; i < position; i++) {
        unsigned score = device->links[i] ?: pci_link(&device->place, &discovery->found[i].place);

        has_any |= score > 0;
        for (int shift = 12; shift >= 0; shift -= 4)
            buffer_append(&text, &(char){(char)('a' + (score >> shift & 15))}, 1);
    }
    if (has_any)
        json_object_set_new(json_array_get(discovery->devices, position), "links", json_string(text.data));
}

int discovery_run(const struct host *host, json_t *reply, struct allot_error *err)
{
    auto_free struct discovery *discovery = must_calloc(1, sizeof *discovery);
    auto_json json_t *positions = json_object();
    struct registration registration = registration_into(reply);

    discovery->sink =
        (struct allot_device_sink){sizeof discovery->sink, add_device, add_link, &registration.registry};
    discovery->positions = positions;
    discovery->began_usec = steady_usec();
    discovery->devices = collect_array(reply, "devices");
    int r = host->plugin.discover(host->state, &discovery->sink, err);
    for (size_t i = discovery->n_found; i-- > 0;) {
        write_links(discovery, i);
        free(discovery->found[i].place.path);
        free(discovery->found[i].links);
    }
    return r;
}
