#include "export/slurm.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "export/selection.h"
#include "export/sockets.h"
#include "model/resource.h"

#include <allot/plugin.h>
#include <ctype.h>
#include <inttypes.h>

struct export {
    const char *prefix; /* of each line */
    hwloc_topology_t topology;
    struct buffer names, totals; /* strings, for slurm.conf's GresTypes and Gres */
    struct buffer lines;
    struct allot_error *err;
};

/* One resource's devices. */
struct group {
    const json_t *devices;
    const char *name; /* Slurm's */
    bool is_gpu, has_types, has_links;
};

static void export_done(struct export *export)
{
    sockets_free(&export->topology);
    buffer_clear(&export->names);
    buffer_clear(&export->totals);
    buffer_clear(&export->lines);
}

/* Slurm reads much punctuation as a list, a range, a pattern or a comment. */
static bool is_plain(const char *text, const char *punctuation)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(punctuation, *c))
            return false;
    return *text;
}

static char *make_plain(char *text, const char *punctuation)
{
    for (char *c = text; *c; c++)
        *c = is_plain((char[]){*c, '\0'}, punctuation) ? (char)tolower((unsigned char)*c) : '_';
    return text;
}

/* Spelt as Slurm's own detection would, as in "nvidia_a100-sxm4-80gb_1g.10gb". */
static char *type_of(const struct group *group, const json_t *device)
{
    const char *model = attribute_of(device, "model"), *vendor = attribute_of(device, "vendor"),
               *partition = attribute_of(device, "partition");
    const char *stem = *model ? model : *vendor ? vendor : "other";

    /* A request would take a leading digit for the count. */
    return make_plain(must_format("%s%s%s%s", isalpha((unsigned char)*stem) ? "" : group->name, stem,
                                  *partition ? "_" : "", partition),
                      ".-");
}

/* Slurm counts direct links, and has no measure of a PCIe path. */
static uint64_t links_between(const json_t *device, const json_t *other)
{
    return json_number_at(json_object_get(device, "links"), json_text_at(other, "id")) / ALLOT_LINK_DIRECT;
}

static struct group survey(const json_t *devices, const char *name)
{
    bool is_gpu = strcmp(name, RESOURCE_GPU) == 0;
    /* Slurm sorts GPUs by where the -1 is in their links, and by their nodes' names if they have none. */
    struct group group = {devices, name, is_gpu, .has_links = is_gpu};

    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);

        /* If one has a type, all must. */
        group.has_types |= *attribute_of(device, "model") || *attribute_of(device, "vendor") ||
                           *attribute_of(device, "partition");
        for (size_t j = 0; j < json_array_size(devices); j++)
            group.has_links |= links_between(device, json_array_get(devices, j)) > 0;
    }
    return group;
}

static int write_files(struct export *export, const json_t *device)
{
    const json_t *nodes = nodes_of(device);

    buffer_printf(&export->lines, json_array_size(nodes) > 1 ? " MultipleFiles=" : " File=");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *path = json_string_value(json_array_get(nodes, i)) ?: "";

        if (*path != '/' || !is_plain(path, "/._-+:@"))
            return error_say(export->err, EINVAL, "Slurm cannot read the path of %s's node, '%s'",
                             json_text_at(device, "name"), path);
        buffer_printf(&export->lines, "%s%s", i ? "," : "", path);
    }
    return 0;
}

static void write_links(struct export *export, const json_t *devices, size_t self)
{
    for (size_t i = 0; i < json_array_size(devices); i++)
        buffer_printf(
            &export->lines, "%s%d", i ? "," : " Links=",
            i == self ? -1 : (int)links_between(json_array_get(devices, self), json_array_get(devices, i)));
}

/* By default Slurm sets every vendor's variable, and ROCm then applies both its own and CUDA's. */
static void write_flags(struct export *export, const char *vendor)
{
    static const char *const vendors[] = {"nvidia", "amd", "intel"};

    for (size_t i = 0; i < ELEMENTS(vendors); i++)
        if (strcmp(vendor, vendors[i]) == 0)
            buffer_printf(&export->lines, " Flags=%s_gpu_env", vendor);
}

static int write_device(struct export *export, const struct group *group, size_t i, const char *type)
{
    const json_t *device = json_array_get(group->devices, i);
    struct short_text cores =
        sockets_cores_near(export->topology, attribute_of(device, "numa"), attribute_of(device, "cpus"));

    buffer_printf(&export->lines, "%sName=%s%s%s", export->prefix, group->name, *type ? " Type=" : "", type);
    int r = write_files(export, device);
    if (cores.text[0])
        buffer_printf(&export->lines, " Cores=%s", cores.text);
    if (group->has_links)
        write_links(export, group->devices, i);
    if (group->is_gpu)
        write_flags(export, attribute_of(device, "vendor"));
    buffer_printf(&export->lines, "\n");
    return r;
}

static int write_group(struct export *export, const struct group *group)
{
    bool has_nodes = json_array_size(nodes_of(json_array_get(group->devices, 0))) > 0;
    auto_json json_t *counts = must(json_object());

    for (size_t i = 0; i < json_array_size(group->devices); i++) {
        auto_free char *type =
            group->has_types ? type_of(group, json_array_get(group->devices, i)) : must(strdup(""));
        int r = has_nodes ? write_device(export, group, i, type) : 0;

        if (r < 0)
            return r;
        json_object_set_new(counts, type, json_integer((json_int_t)json_number_at(counts, type) + 1));
    }

    const char *type;
    const json_t *number;
    json_object_foreach(counts, type, number) {
        json_int_t count = json_integer_value(number);

        buffer_printf(&export->totals, "%s:%s%s%lld%c", group->name, type, *type ? ":" : "", count, '\0');
        if (!has_nodes)
            buffer_printf(&export->lines, "%sName=%s%s%s Count=%lld Flags=CountOnly\n", export->prefix,
                          group->name, *type ? " Type=" : "", type, count);
    }
    return 0;
}

static int write_resource(struct export *export, const char *resource, const json_t *devices)
{
    auto_free char *name = make_plain(must(strdup(resource)), "");

    /* The first two are Slurm's own, for parts of GPUs. */
    if (strcmp(name, "mps") == 0 || strcmp(name, "shard") == 0 || strings_contain(&export->names, name))
        return error_say(export->err, EINVAL, "Slurm would know the resource %s as %s, which is taken",
                         resource, name);
    strings_add(&export->names, name);

    struct group group = survey(devices, name);
    return write_group(export, &group);
}

int slurm_export(const json_t *devices, const char *node_name, struct buffer *text, struct buffer *notes,
                 struct allot_error *err)
{
    if (node_name && !is_plain(node_name, "._-[],"))
        return error_say(err, EINVAL, "'%s' is not a node's name, or a list such as gpu[01-16]", node_name);

    auto_json json_t *groups = nullptr;
    int r = selection_make(devices, &groups, notes, err);
    if (r < 0)
        return r;

    auto_free char *prefix = node_name ? must_format("NodeName=%s ", node_name) : must(strdup(""));
    __attribute__((cleanup(export_done))) struct export export = {prefix, sockets_load(), .err = err};
    const char *resource;
    const json_t *members;
    json_object_foreach(groups, resource, members) {
        r = write_resource(&export, resource, members);
        if (r < 0)
            return r;
    }

    buffer_printf(text, "# From 'allot config export-slurm'. In slurm.conf:\n#   GresTypes=");
    strings_join(&export.names, ",", text);
    buffer_printf(text, "\n#   NodeName=%s Gres=", node_name ?: "...");
    strings_join(&export.totals, ",", text);
    /* Slurm would drop a GPU for which its own detection gave other cores or links. */
    buffer_printf(text, "\n# In cgroup.conf:\n#   ConstrainDevices=yes\n%sAutoDetect=off\n%s", prefix,
                  buffer_text(&export.lines));
    return 0;
}
