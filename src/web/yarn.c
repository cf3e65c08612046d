/* A resource as a NodeManager of Hadoop 3.4 gives it in JSON. That of 3.5 has the same path, but leaves out
 * which device is which. A reading that is not known is null. */
#include "model/resource.h"
#include "web/documents.h"

struct numbers {
    json_int_t major, minor;
};

/* Of its first node, or -1 as in YARN. */
static struct numbers numbers_of(const json_t *device)
{
    const char *text = json_string_value(json_array_get(json_object_get(device, "numbers"), 0));

    if (!text || !strchr(text, ':'))
        return (struct numbers){-1, -1};
    return (struct numbers){strtoll(text + 1, NULL, 10), strtoll(strchr(text, ':') + 1, NULL, 10)};
}

static const char *attribute_of(const json_t *device, const char *name)
{
    return json_text_at(json_object_get(device, "attributes"), name);
}

static json_int_t number_or(const char *text, json_int_t otherwise)
{
    struct allot_error err;
    uint64_t number;

    return parse_count(text, &number, &err) == 0 ? (json_int_t)number : otherwise;
}

static json_t *container_id(const json_t *running, const json_t *job_id)
{
    JSON_FOREACH_AT(job, running, "jobs")
        if (json_equal(json_object_get(job, "id"), job_id) && *json_text_at(job, "pool") &&
            *json_text_at(job, "name"))
            return json_string(json_text_at(job, "name"));
    return json_sprintf("allot_job_%lld", json_integer_value(job_id));
}

static json_t *amount_if_known(json_int_t amount)
{
    return amount < 0 ? json_null() : json_integer(amount);
}

static json_t *view_gpu_facts(const json_t *device, json_int_t minor)
{
    const json_t *readings = json_object_get(device, "readings"),
                 *read = json_object_get(readings, "memory_used");
    json_int_t total = number_or(attribute_of(device, "memory"), -1),
               used = read ? (json_int_t)json_number_value(read) : -1;

    return json_pack("{s:s, s:s, s:I, s:{s:O?}, s:{s:o, s:o, s:o}, s:{s:O?, s:n, s:n}}", "productName",
                     attribute_of(device, "model"), "uuid", json_text_at(device, "id"), "minorNumber", minor,
                     "gpuUtilizations", "overallGpuUtilization", json_object_get(readings, "utilization"),
                     "gpuMemoryUsage", "usedMemoryMiB", amount_if_known(used), "availMemoryMiB",
                     amount_if_known(used < 0 ? -1 : total - used), "totalMemoryMiB", amount_if_known(total),
                     "temperature", "currentGpuTemp", json_object_get(readings, "temperature"), "maxGpuTemp",
                     "slowThresholdGpuTemp");
}

static json_t *view_gpus(const json_t *devices, const json_t *running)
{
    json_t *facts = json_array(), *total = json_array(), *assigned = json_array(), *device;
    size_t position;

    json_array_foreach(devices, position, device) {
        json_int_t index = number_or(attribute_of(device, "index"), (json_int_t)position),
                   minor = number_or(attribute_of(device, "minor"), numbers_of(device).minor);

        json_array_append_new(facts, view_gpu_facts(device, minor));
        json_array_append_new(total, json_pack("{s:I, s:I}", "index", index, "minorNumber", minor));
        JSON_FOREACH_AT(job, device, "jobs")
            json_array_append_new(assigned, json_pack("{s:I, s:I, s:o}", "index", index, "minorNumber", minor,
                                                      "containerId", container_id(running, job)));
    }
    return json_pack("{s:{s:o, s:n}, s:o, s:o}", "gpuDeviceInformation", "gpus", facts, "driverVersion",
                     "totalGpuDevices", total, "assignedGpuDevices", assigned);
}

static json_t *view_others(const json_t *devices, const json_t *running)
{
    json_t *total = json_array(), *assigned = json_array(), *device;
    size_t position;

    json_array_foreach(devices, position, device) {
        const char *path = json_string_value(json_array_get(json_object_get(device, "nodes"), 0));
        struct numbers numbers = numbers_of(device);
        json_t *view =
            json_pack("{s:I, s:s, s:I, s:I, s:s, s:s, s:b}", "id", (json_int_t)position, "devPath",
                      path ?: "", "majorNumber", numbers.major, "minorNumber", numbers.minor, "busID",
                      attribute_of(device, "pci"), "status", json_text_at(device, "state"), "healthy",
                      strcmp(json_text_at(device, "health"), "ok") == 0);

        json_array_append_new(total, view);
        JSON_FOREACH_AT(job, device, "jobs")
            json_array_append_new(
                assigned, json_pack("{s:O, s:o}", "device", view, "containerId", container_id(running, job)));
    }
    return json_pack("{s:o, s:o}", "totalDevices", total, "assignedDevices", assigned);
}

json_t *yarn_document(const struct snapshot *snapshot, const char *resource)
{
    auto_json json_t *devices = json_array();
    char name[RESOURCE_NAME_MAX];
    struct allot_error err;

    if (resource_canonical_name(resource, name, &err) == 0)
        JSON_FOREACH_AT(device, snapshot->devices, "devices")
            if (strcmp(json_text_at(device, "resource"), name) == 0)
                json_array_append(devices, device);
    if (json_array_size(devices) == 0)
        return json_object();
    return strcmp(name, RESOURCE_GPU) == 0 ? view_gpus(devices, snapshot->running)
                                           : view_others(devices, snapshot->running);
}
