/* Resource types, their units, and the node's amounts. */
#include "base/cleanup.h"
#include "import/import.h"

#include <inttypes.h>
#include <math.h>

#define TYPES_KEY "yarn.resource-types"
#define NODE_PREFIX "yarn.nodemanager.resource-type."

static const struct {
    const char *name;
    double size;
} units[] = {
    {"p", 1e-12},   {"n", 1e-9},    {"u", 1e-6},    {"m", 1e-3},    {"", 1},
    {"k", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},    {"P", 1e15},
    {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50},
};

static double unit_size(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(units); i++)
        if (strcmp(units[i].name, name) == 0)
            return units[i].size;
    return 0;
}

bool import_convert_amount(struct import *import, int resource, double number, const char *unit,
                           double *ret_amount)
{
    double size = unit_size(unit);

    if (size == 0)
        return false;
    /* The decimal units are not exact in binary, and 2000m must not come to a hair under 2. */
    double amount = *unit ? number * size / import->resources[resource].unit * (1 + 1e-15) : number;
    *ret_amount = fmin(floor(amount), (double)AMOUNT_MAX);
    return true;
}

static int index_of(const struct import *import, const char *name)
{
    for (size_t i = 0; i < import->n_resources; i++)
        if (strcmp(import->resources[i].name, name) == 0)
            return (int)i;
    return -1;
}

static int add_resource(struct import *import, const struct property *source, const char *name)
{
    if (import->n_resources == AMOUNTS_MAX) {
        settings_note(import->settings, source, "%s is left out: allot's limit is %d resources", name,
                      AMOUNTS_MAX);
        return -1;
    }

    struct yarn_resource *resource = &import->resources[import->n_resources];
    *resource = (struct yarn_resource){.unit = 1, .first_mention = source};
    snprintf(resource->name, sizeof resource->name, "%s", name);
    return (int)import->n_resources++;
}

int import_find_resource(struct import *import, const struct property *source, const char *name)
{
    char canonical[RESOURCE_NAME_MAX];
    struct allot_error err;

    if (resource_canonical_name(name, canonical, &err) < 0) {
        settings_note(import->settings, source, "left out: %s", err.message);
        return -1;
    }

    int index = index_of(import, canonical);
    if (index >= 0)
        return index;
    /* Without the list of types, which may be in a file that was not given, any name is taken on trust. */
    if (!import->has_resource_types)
        return add_resource(import, source, canonical);
    settings_note(import->settings, source, "%s is not in " TYPES_KEY ", so it is ignored, as in YARN", name);
    return -1;
}

static int declare_type(struct import *import, const struct property *list, const char *name)
{
    struct settings *settings = import->settings;

    if (strcmp(name, "memory") == 0 || strcmp(name, "memory-mb") == 0 || strcmp(name, "vcores") == 0)
        return settings_refuse(settings, list, "%s is built in, and may not be declared", name);

    int index = import_find_resource(import, list, name);
    if (index < 0)
        return 0;

    struct yarn_resource *resource = &import->resources[index];
    if (resource->is_declared) {
        settings_note(settings, list, "%s is one resource with %s in allot", name, resource->name);
        return 0;
    }
    resource->is_declared = true;

    const struct property *unit = settings_take(settings, TYPES_KEY ".%s.units", name);
    if (!unit || !*unit->trimmed)
        return 0;
    resource->unit = unit_size(unit->trimmed);
    if (resource->unit == 0)
        return settings_refuse(settings, unit, "'%s' is not a unit such as m, G or Mi", unit->trimmed);
    settings_note(settings, unit, "allot only counts, so 1 of %s stands for 1%s", resource->name,
                  unit->trimmed);
    return 0;
}

static int read_types(struct import *import)
{
    const struct property *list = settings_take(import->settings, TYPES_KEY);
    auto_buffer struct buffer names = {0};

    if (!list)
        return 0;
    hadoop_split(list->value, ",\n", &names);
    STRINGS_FOREACH(name, &names) {
        int r = declare_type(import, list, name);
        if (r < 0)
            return r;
    }
    import->has_resource_types = true;
    return 0;
}

static int read_node_amount(struct import *import, const struct property *property)
{
    int index = import_find_resource(import, property, property->name + strlen(NODE_PREFIX));
    if (index < 0)
        return 0;

    const char *text = property->trimmed, *unit = text + strspn(text, "0123456789");
    double amount;
    if (unit == text ||
        !import_convert_amount(import, index, (double)strtoull(text, NULL, 10), unit, &amount))
        return settings_refuse(import->settings, property, "'%s' is not an amount such as 2 or 5Gi", text);

    struct yarn_resource *resource = &import->resources[index];
    if (index == YARN_GPU || index == YARN_FPGA) {
        settings_note(import->settings, property, "not carried over: allot counts the devices that it finds");
        return 0;
    }
    if (*unit && !resource->is_declared)
        settings_note(import->settings, property, "taken as %.0f, since " TYPES_KEY " gives it no unit",
                      amount);
    resource->amount = (uint64_t)amount;
    resource->amount_source = property;
    return 0;
}

static int read_builtin_amount(struct import *import, int index, const char *key)
{
    const struct property *property = settings_take(import->settings, "yarn.nodemanager.resource.%s", key);
    int64_t amount = -1;
    int r = settings_integer(import->settings, property, &amount);

    /* YARN's -1 asks for detection, which is allot's default. */
    if (amount > 0) {
        import->resources[index].amount = (uint64_t)amount < AMOUNT_MAX ? (uint64_t)amount : AMOUNT_MAX;
        import->resources[index].amount_source = property;
    }
    return r;
}

int import_read_resources(struct import *import)
{
    import->resources[YARN_MEMORY] = (struct yarn_resource){RESOURCE_MEMORY, unit_size("Mi"), true};
    import->resources[YARN_VCORES] = (struct yarn_resource){RESOURCE_VCORES, 1, true};
    import->resources[YARN_GPU] = (struct yarn_resource){RESOURCE_GPU, 1};
    import->resources[YARN_FPGA] = (struct yarn_resource){"fpga", 1};
    import->n_resources = YARN_FIRST_CUSTOM;

    int r = read_types(import);
    if (r == 0)
        r = read_builtin_amount(import, YARN_MEMORY, "memory-mb");
    if (r == 0)
        r = read_builtin_amount(import, YARN_VCORES, "cpu-vcores");
    for (const struct property *property = import->settings->properties; property && r == 0;
         property = property->hh.next)
        if (property->written && strncmp(property->name, NODE_PREFIX, strlen(NODE_PREFIX)) == 0)
            r = read_node_amount(import, settings_take(import->settings, "%s", property->name));
    return r;
}

void import_write_resources(struct import *import)
{
    int node = 0;

    for (size_t i = 0; i < import->n_resources; i++) {
        const struct yarn_resource *resource = &import->resources[i];
        if (!resource->amount_source && i < YARN_FIRST_CUSTOM)
            continue;

        if (!resource->amount_source)
            settings_note(import->settings, resource->first_mention,
                          "no file says how much %s the node has; replace the 0 under 'resources'",
                          resource->name);
        if (!node)
            node = output_mapping(import->output, OUTPUT_ROOT, "resources", OUTPUT_BLOCK);
        if (i == YARN_MEMORY)
            output_value(import->output, node, resource->name, "%s", format_memory(resource->amount).text);
        else
            output_value(import->output, node, resource->name, "%" PRIu64, resource->amount);
    }
}
