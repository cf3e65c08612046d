#include "plugin-check/devices.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugins/reports.h"

#include <fnmatch.h>

#define NUMBER "+([0-9])"
#define RANGE NUMBER "?(-" NUMBER ")"
#define HEX "[[:xdigit:]]"

static const struct {
    const char *name;
    const char *pattern;
    const char *form;
} known_attributes[] = {
    {"memory", NUMBER, "a whole number of MiB"},
    {"pci", HEX HEX HEX "+(" HEX "):" HEX HEX ":" HEX HEX ".[0-7]", "an address such as 0000:3b:00.0"},
    {"numa", NUMBER, "a node's number"},
    {"cpus", RANGE "*(," RANGE ")", "a list such as 0-19,40-59"},
    {"programmable", "@(yes|no)", "yes or no"},
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* Returns NULL for a device that the daemon would refuse. */
static struct device *admit(struct machine *machine, const json_t *report, struct verdict *ids)
{
    auto_device struct device found = {0};
    struct allot_error err;

    if (reports_read_device(report, &found, &err) < 0) {
        verdict_object(ids, "%s", err.message);
        return NULL;
    }
    if (machine_device(machine, found.id) || HASH_COUNT(machine->devices) == DEVICES_MAX) {
        verdict_object(ids,
                       machine_device(machine, found.id) ? "%s is reported twice" : "%s is past the limit",
                       found.id);
        return NULL;
    }

    auto_free char *name = json_dup_bytes(json_object_get(report, "name"));
    if (name && strcmp(name, found.name) != 0)
        verdict_object(ids, "%s has the invalid name '%s'", found.id, name);
    else if (name && machine_find_device(machine, name))
        verdict_object(ids, "%s has the name %s, which means another device too", found.id, name);

    struct device *device = machine_append_device(machine, found.id);
    free(take_pointer(&device->name));
    device->name = take_pointer(&found.name);
    device->fault = take_pointer(&found.fault);
    device->drain_reason = take_pointer(&found.drain_reason);
    device->health = device->fault ? HEALTH_FAULTY : HEALTH_OK;
    buffer_assign(&device->nodes, found.nodes.data, found.nodes.size);
    buffer_assign(&device->shared_nodes, found.shared_nodes.data, found.shared_nodes.size);
    buffer_assign(&device->attributes, found.attributes.data, found.attributes.size);
    buffer_assign(&device->processes, found.processes.data, found.processes.size);
    return device;
}

static void judge_nodes(const struct machine *machine, const struct device *device, const json_t *report,
                        struct verdict *verdict)
{
    size_t n_reported = json_array_size(json_object_get(report, "nodes")) +
                        json_array_size(json_object_get(report, "shared_nodes"));

    if (device->nodes.size + device->shared_nodes.size < n_reported * sizeof(struct node_range))
        verdict_object(verdict, "%s has a node with numbers that no kernel gives", device->id);
    MACHINE_FOREACH_DEVICE(other, machine)
        if (other != device && devices_share_a_node(device, other))
            verdict_object(verdict, "%s has a node of %s", device->id, other->id);
}

static void judge_attributes(const struct device *device, struct verdict *verdict)
{
    PAIRS_FOREACH(name, value, &device->attributes) {
        if (!matches("+([a-z0-9_./-])", name))
            verdict_object(verdict, "%s: '%s' is not a name in lower case", device->id, name);
        for (size_t i = 0; i < ELEMENTS(known_attributes); i++)
            if (strcmp(name, known_attributes[i].name) == 0 && !matches(known_attributes[i].pattern, value))
                verdict_object(verdict, "%s: %s is '%s', not %s", device->id, name, value,
                               known_attributes[i].form);
    }
}

static void judge_reports(const json_t *reports, struct machine *machine)
{
    struct verdict ids = {"ids",
                          "Give each of up to 1,024 devices its own id and name, of 1 to 127 bytes with "
                          "no comma, space or control character."};
    struct verdict nodes = {"nodes", "Report each node for one device, or as a shared node of all that need "
                                     "it. Majors end at 4,095 and minors at 1,048,575."};
    struct verdict attributes = {"attributes",
                                 "Use the forms in allot/plugin.h, and leave out what is unknown."};
    struct verdict health = {"health", "If the report is wrong, mend it. If the device really is at fault, "
                                       "check again when it works."};

    for (size_t i = 0; i < json_array_size(reports); i++) {
        const struct device *device = admit(machine, json_array_get(reports, i), &ids);
        if (!device)
            continue;

        judge_nodes(machine, device, json_array_get(reports, i), &nodes);
        judge_attributes(device, &attributes);
        if (device->drain_reason)
            verdict_object(&health, "%s would be fenced: %s", device->id, device->drain_reason);
        else if (device->fault)
            verdict_object(&health, "%s would be offline: %s", device->id, device->fault);
    }
    verdict_give(&ids, "valid and unique");
    verdict_give(&nodes, "none has two owners");
    verdict_give(&attributes, "well formed");
    verdict_give(&health, "no fault or failure");
}

static bool has_no_hardware(const struct subject *subject)
{
    return json_number_at(subject->reply, "errno") == ENODEV;
}

bool check_discovery(struct subject *subject, struct machine *machine)
{
    struct verdict verdict = {"discover", "Fail only when no device can be listed. Report a bad one with a "
                                          "fault, and no hardware as -ENODEV or, from a script, []."};

    if (!subject_discover(subject) && !has_no_hardware(subject))
        subject_blame(subject, &verdict, NULL);

    const json_t *reports = json_object_get(subject->reply, "devices");
    size_t count = json_array_size(reports);
    bool holds = has_no_hardware(subject)
                     ? verdict_give(&verdict, "no hardware: %s", subject->problem)
                     : verdict_give(&verdict, "%zu device%s", count, count == 1 ? "" : "s");
    if (count > 0)
        judge_reports(reports, machine);
    else if (holds)
        for (const char *const *check = (const char *[]){"ids", "nodes", "attributes", "health", NULL};
             *check; check++)
            verdict_skip(*check, "no device was found");
    return holds;
}

void check_same_ids(struct subject *subject, const struct machine *machine, struct verdict *verdict)
{
    auto_buffer struct buffer ids = {0};

    if (!subject->worker || (!subject_discover(subject) && !has_no_hardware(subject))) {
        subject_blame(subject, verdict, NULL);
    } else {
        const json_t *reports = json_object_get(subject->reply, "devices");

        for (size_t i = 0; i < json_array_size(reports) && i < DEVICES_MAX; i++) {
            auto_device struct device found = {0};
            struct allot_error already_told;

            if (reports_read_device(json_array_get(reports, i), &found, &already_told) == 0)
                strings_add(&ids, found.id);
        }
        STRINGS_FOREACH(id, &ids)
            if (!machine_device(machine, id))
                verdict_object(verdict, "%s is new", id);
        MACHINE_FOREACH_DEVICE(device, machine)
            if (!strings_contain(&ids, device->id))
                verdict_object(verdict, "%s is gone", device->id);
    }
    verdict_give(verdict, "the same ids");
}
