/* Prometheus's text format. Labels name devices, queues, plugins and present holders, and never jobs, so the
 * number of series does not grow with use. What is not known has no series. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "model/resource.h"
#include "web/documents.h"

#define BYTES_PER_MIB 1048576.0
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})

/* One metric's series, which the format wants together. */
struct family {
    struct buffer *out;
    const char *name;
};

static struct family gauge(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP allot_%s %s\n# TYPE allot_%s gauge\n", name, help, name);
    return (struct family){out, name};
}

/* `labels` is name, value, name, ... The source's text has no line ends to escape. */
static void add(struct family family, const char *const *labels, double value)
{
    buffer_printf(family.out, "allot_%s", family.name);
    for (const char *const *label = labels; *label; label += 2) {
        buffer_printf(family.out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        for (const char *c = label[1]; *c; c++)
            buffer_printf(family.out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        buffer_printf(family.out, "\"");
    }
    buffer_printf(family.out, "%s %.15g\n", *labels ? "}" : "", value);
}

static bool is(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_text_at(object, key), text) == 0;
}

static double in_base_units(const char *resource, const json_t *amount)
{
    return json_number_value(amount) * (strcmp(resource, RESOURCE_MEMORY) == 0 ? BYTES_PER_MIB : 1);
}

static void write_machine(const json_t *machine, struct buffer *out)
{
    add(gauge(out, "build_info", "The daemon's version."),
        LABELS("version", json_text_at(machine, "version")), 1);
    add(gauge(out, "isolation_enforced", "Whether the kernel denies devices to jobs that do not hold them."),
        NO_LABELS, is(machine, "isolation", "enforced"));

    struct family family = gauge(out, "plugin_up", "Whether the plugin is ready.");
    JSON_FOREACH_AT(plugin, machine, "plugins")
        add(family, LABELS("plugin", json_text_at(plugin, "name")), is(plugin, "state", "ready"));

    static const char *const amounts[][3] = {
        {"total", "resource_capacity", "What the machine has. Memory is in bytes."},
        {"used", "resource_used", "What jobs hold. Memory is in bytes."}};
    for (size_t i = 0; i < ELEMENTS(amounts); i++) {
        family = gauge(out, amounts[i][1], amounts[i][2]);
        JSON_FOREACH_AT(resource, machine, "resources") {
            const char *name = json_text_at(resource, "name");

            add(family, LABELS("resource", name, "pool", json_text_at(resource, "pool")),
                in_base_units(name, json_object_get(resource, amounts[i][0])));
        }
    }
}

static void write_queues(const json_t *reply, struct buffer *out)
{
    static const char *const states[] = {"running", "waiting"};
    static const char *const amounts[][3] = {
        {"guarantee", "queue_guarantee", "What the queue is guaranteed. Memory is in bytes."},
        {"maximum", "queue_maximum", "The most that the queue may hold. Memory is in bytes."},
        {"used", "queue_used", "What jobs in and below the queue hold. Memory is in bytes."}};
    const json_t *root = json_array_get(json_object_get(reply, "queues"), 0);

    struct family family = gauge(out, "jobs", "Jobs in all the queues.");
    for (size_t i = 0; i < ELEMENTS(states); i++)
        add(family, LABELS("state", states[i]), (double)json_number_at(root, states[i]));

    family = gauge(out, "queue_jobs", "Jobs in and below the queue.");
    JSON_FOREACH_AT(queue, reply, "queues")
        for (size_t i = 0; i < ELEMENTS(states); i++)
            add(family, LABELS("queue", json_text_at(queue, "path"), "state", states[i]),
                (double)json_number_at(queue, states[i]));

    family = gauge(out, "queue_open", "Whether the queue takes new jobs.");
    JSON_FOREACH_AT(queue, reply, "queues")
        add(family, LABELS("queue", json_text_at(queue, "path")), is(queue, "state", "running"));

    for (size_t i = 0; i < ELEMENTS(amounts); i++) {
        family = gauge(out, amounts[i][1], amounts[i][2]);
        JSON_FOREACH_AT(queue, reply, "queues") {
            const char *resource;
            json_t *amount;

            json_object_foreach(json_object_get(queue, amounts[i][0]), resource, amount)
                add(family, LABELS("queue", json_text_at(queue, "path"), "resource", resource),
                    in_base_units(resource, amount));
        }
    }
}

#define DEVICE_LABELS(device, ...) LABELS("device", json_text_at(device, "id"), ##__VA_ARGS__)

/* A user with several shares of a device has one series for them all. */
static void add_holders(struct family family, const json_t *device)
{
    auto_json json_t *shares = json_object();
    json_t *uid, *sum;
    const char *name;
    size_t i;

    json_array_foreach(json_object_get(device, "uids"), i, uid) {
        auto_json json_t *user = view_user(uid);
        double so_far = json_number_value(json_object_get(shares, json_string_value(user)));

        json_object_set_new(shares, json_string_value(user), json_real(so_far + holder_share(device, i)));
    }
    json_object_foreach(shares, name, sum)
        add(family, DEVICE_LABELS(device, "user", name), json_number_value(sum));
}

static void write_devices(const json_t *reply, struct buffer *out)
{
    static const char *const states[] = {"free",     "programming", "busy",   "releasing", "occupied",
                                         "draining", "drained",     "fenced", "offline"};
    static const char *const lists[][3] = {
        {"jobs", "device_jobs", "Jobs that hold the device."},
        {"outsiders", "device_outsiders", "Processes outside allot that use the device."},
        {"bookings", "device_bookings", "Bookings of the device."}};

    struct family family = gauge(out, "device_info", "What the device is.");
    JSON_FOREACH_AT(device, reply, "devices")
        add(family,
            DEVICE_LABELS(device, "name", json_text_at(device, "name"), "resource",
                          json_text_at(device, "resource"), "plugin", json_text_at(device, "plugin"), "pool",
                          json_text_at(device, "pool"), "model",
                          json_text_at(json_object_get(device, "attributes"), "model")),
            1);

    family = gauge(out, "device_state", "1 for the state that the device is in, and 0 for the others.");
    JSON_FOREACH_AT(device, reply, "devices")
        for (size_t i = 0; i < ELEMENTS(states); i++)
            add(family, DEVICE_LABELS(device, "state", states[i]), is(device, "state", states[i]));

    family = gauge(out, "device_healthy", "Whether the device passed its last health check.");
    JSON_FOREACH_AT(device, reply, "devices")
        if (!is(device, "health", "unknown"))
            add(family, DEVICE_LABELS(device), is(device, "health", "ok"));

    family = gauge(out, "device_held_ratio", "The part of the device that the user's jobs hold.");
    JSON_FOREACH_AT(device, reply, "devices")
        add_holders(family, device);

    for (size_t i = 0; i < ELEMENTS(lists); i++) {
        family = gauge(out, lists[i][1], lists[i][2]);
        JSON_FOREACH_AT(device, reply, "devices")
            add(family, DEVICE_LABELS(device), (double)json_array_size(json_object_get(device, lists[i][0])));
    }
}

static const struct {
    const char *reading;
    double factor;
    const char *name;
    const char *help;
} known_readings[] = {
    {"utilization", 0.01, "device_utilization_ratio", "How busy the device is, from 0 to 1."},
    {"memory_used", BYTES_PER_MIB, "device_memory_used_bytes", "The device's memory that is in use."},
    {"temperature", 1, "device_temperature_celsius", "The device's temperature."},
    {"power", 1, "device_power_watts", "The power that the device draws."},
};

static bool is_known_reading(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(known_readings); i++)
        if (strcmp(name, known_readings[i].reading) == 0)
            return true;
    return false;
}

static void write_readings(const json_t *reply, struct buffer *out)
{
    const char *name;
    json_t *value;
    double mib;

    struct family family = gauge(out, "device_memory_bytes", "The device's memory.");
    JSON_FOREACH_AT(device, reply, "devices")
        if (parse_decimal(json_text_at(json_object_get(device, "attributes"), "memory"), &mib))
            add(family, DEVICE_LABELS(device), mib * BYTES_PER_MIB);

    for (size_t i = 0; i < ELEMENTS(known_readings); i++) {
        family = gauge(out, known_readings[i].name, known_readings[i].help);
        JSON_FOREACH_AT(device, reply, "devices") {
            value = json_object_get(json_object_get(device, "readings"), known_readings[i].reading);
            if (value)
                add(family, DEVICE_LABELS(device), json_number_value(value) * known_readings[i].factor);
        }
    }

    family = gauge(out, "device_reading", "Any other reading, in its plugin's own unit.");
    JSON_FOREACH_AT(device, reply, "devices")
        json_object_foreach(json_object_get(device, "readings"), name, value)
            if (!is_known_reading(name))
                add(family, DEVICE_LABELS(device, "reading", name), json_number_value(value));

    family = gauge(out, "device_read_timestamp_seconds", "When the device's readings were taken.");
    JSON_FOREACH_AT(device, reply, "devices")
        if (json_number_at(device, "read_usec"))
            add(family, DEVICE_LABELS(device), (double)json_number_at(device, "read_usec") / USEC_PER_SEC);
}

void metrics_write(const struct snapshot *snapshot, struct buffer *out)
{
    add(gauge(out, "up", "Whether the daemon answers."), NO_LABELS, snapshot != NULL);
    if (!snapshot)
        return;
    write_machine(snapshot->machine, out);
    write_queues(snapshot->queues, out);
    write_devices(snapshot->devices, out);
    write_readings(snapshot->devices, out);
}
