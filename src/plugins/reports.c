#include "plugins/reports.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <sys/param.h>

#define LINK_DIGITS 4

int reports_read_resource(const json_t *reply, char ret_name[RESOURCE_NAME_MAX], struct allot_error *err)
{
    int r = resource_canonical_name(json_text_at(reply, "resource"), ret_name, err);

    if (r == 0 && (strcmp(ret_name, RESOURCE_VCORES) == 0 || strcmp(ret_name, RESOURCE_MEMORY) == 0))
        return error_say(err, EINVAL, "devices cannot count as memory or vcores");
    return r;
}

void reports_read_ranges(const json_t *ranges, struct buffer *nodes)
{
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        uint32_t numbers[4];

        for (size_t j = 0; j < ELEMENTS(numbers); j++)
            numbers[j] = (uint32_t)json_integer_value(json_array_get(json_array_get(ranges, i), j));
        /* The kernel has 12 bits of major and 20 of minor. */
        struct node_range range = {numbers[0] == 'b' ? 'b' : 'c', numbers[1], numbers[2],
                                   MIN(numbers[3], 0xFFFFF)};
        if (range.major <= 0xFFF && range.first_minor <= range.last_minor)
            buffer_append(nodes, &range, sizeof range);
    }
}

static bool is_valid_id(const char *id)
{
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, id ?: "");
    return id && *id && strlen(id) < DEVICE_ID_MAX && !strpbrk(id, ", ") && printable.size == strlen(id);
}

static void read_pairs(const json_t *list, struct buffer *pairs)
{
    if (json_array_size(list) % 2 != 0 || json_to_strings(list, pairs) < 0)
        buffer_clear(pairs);
}

/* Four letters from 'a' to 'p' make a score. As an array, a large machine's links would be slow to parse. */
static void read_links(const char *text, struct buffer *links)
{
    size_t count = MIN(strlen(text) / LINK_DIGITS, DEVICES_MAX);
    uint16_t scores[DEVICES_MAX];

    for (size_t i = 0; i < count; i++, text += LINK_DIGITS)
        scores[i] =
            (uint16_t)((text[0] - 'a') * 4096 + (text[1] - 'a') * 256 + (text[2] - 'a') * 16 + text[3] - 'a');
    buffer_assign(links, scores, count * sizeof *scores);
}

static void read_processes(const json_t *list, struct buffer *processes)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        auto_free char *name = json_dup_bytes(json_object_get(item, "name"));
        struct device_process process = {(uint32_t)json_number_at(item, "pid"),
                                         (uint32_t)json_number_at(item, "uid"),
                                         json_number_at(item, "memory")};

        snprintf(process.name, sizeof process.name, "%s", name ?: "");
        buffer_append(processes, &process, sizeof process);
    }
}

int reports_read_device(const json_t *report, struct device *device, struct allot_error *err)
{
    reports_read_ranges(json_object_get(report, "nodes"), &device->nodes);
    reports_read_ranges(json_object_get(report, "shared_nodes"), &device->shared_nodes);
    device->id = json_dup_bytes(json_object_get(report, "id"));
    if (!is_valid_id(device->id))
        return error_say(err, EINVAL, "'%s' is not a valid device id", device->id ?: "");

    auto_free char *name = json_dup_bytes(json_object_get(report, "name"));
    text_assign(&device->name, is_valid_id(name) ? name : device->id);
    device->fault = json_dup_bytes(json_object_get(report, "fault"));
    device->drain_reason = json_dup_bytes(json_object_get(report, "failure"));
    json_to_strings(json_object_get(report, "paths"), &device->paths);
    read_pairs(json_object_get(report, "attributes"), &device->attributes);
    read_pairs(json_object_get(report, "readings"), &device->readings);
    read_processes(json_object_get(report, "processes"), &device->processes);
    read_links(json_text_at(report, "links"), &device->links);
    return 0;
}

static bool overlap(const struct buffer *a, const struct buffer *b)
{
    VECTOR_FOREACH(const struct node_range, ours, a)
        VECTOR_FOREACH(const struct node_range, theirs, b)
            if (memcmp(ours, theirs, sizeof *ours) == 0)
                return true;
    return false;
}

void reports_add_guards(const json_t *reply, struct buffer *guards)
{
    auto_buffer struct buffer ranges = {0};

    reports_read_ranges(json_object_get(reply, "guards"), &ranges);
    VECTOR_FOREACH(struct node_range, range, &ranges)
        if (!overlap(guards, &(struct buffer){(char *)range, sizeof *range}))
            buffer_append(guards, range, sizeof *range);
}

bool devices_share_a_node(const struct device *a, const struct device *b)
{
    return overlap(&a->nodes, &b->nodes) || overlap(&a->nodes, &b->shared_nodes) ||
           overlap(&a->shared_nodes, &b->nodes);
}

bool devices_share_a_pci_address(const struct device *a, const struct device *b)
{
    const char *ours = device_attribute(a, "pci"), *theirs = ours ? device_attribute(b, "pci") : NULL;

    return theirs && strcasecmp(ours, theirs) == 0;
}

json_t *reports_grant_request(const char *method, const struct machine *machine, const struct buffer *ids)
{
    json_t *attributes = json_array();

    STRINGS_FOREACH(id, ids)
        json_array_append_new(attributes, json_from_strings(&machine_device(machine, id)->attributes));
    return must(json_pack("{s:s, s:o, s:o}", "method", method, "ids", json_from_strings(ids), "attributes",
                          attributes));
}
