#include "plugin-host/collect.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

json_t *collect_array(json_t *object, const char *key)
{
    json_t *array = json_array();

    json_object_set_new(object, key, array);
    return array;
}

static void add_range(json_t *ranges, char type, uint32_t major, uint32_t first_minor, uint32_t last_minor)
{
    json_array_append_new(ranges, json_pack("[iIII]", type, (json_int_t)major, (json_int_t)first_minor,
                                            (json_int_t)last_minor));
}

/* The daemon never looks at a plugin's paths: they may be on a file system that hangs. */
int collect_node(json_t *ranges, const struct allot_node *node, struct allot_error *err)
{
    struct stat status;

    if (node->type) {
        add_range(ranges, node->type, node->major, node->minor, node->minor);
        return 0;
    }
    if (stat(node->path ?: "", &status) < 0)
        return error_set(err, errno, "%s", node->path ?: "a node with no path");
    if (!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode))
        return error_say(err, EINVAL, "%s is not a device node", node->path);
    add_range(ranges, S_ISBLK(status.st_mode) ? 'b' : 'c', major(status.st_rdev), minor(status.st_rdev),
              minor(status.st_rdev));
    return 0;
}

static void set_resource(struct allot_registry *registry, const char *name)
{
    json_object_set_new(((struct registration *)registry)->reply, "resource", json_bytes(name));
}

static void guard(struct allot_registry *registry, char type, uint32_t major, uint32_t first_minor,
                  uint32_t last_minor)
{
    add_range(json_object_get(((struct registration *)registry)->reply, "guards"), type, major, first_minor,
              last_minor);
}

struct registration registration_into(json_t *reply)
{
    collect_array(reply, "guards");
    return (struct registration){{sizeof(struct allot_registry), set_resource, guard}, reply};
}

static void set_env(struct allot_runtime_spec *spec, const char *name, const char *value)
{
    struct runtime *runtime = (struct runtime *)spec;

    if (!name || !*name || strchr(name, '=')) {
        error_format(&runtime->problem, 0, "'%s' is not a variable's name", name ?: "");
        return;
    }

    auto_free char *setting = must_format("%s%s%s", name, value ? "=" : "", value ?: "");
    json_array_append_new(json_object_get(runtime->reply, "environment"), json_bytes(setting));
}

static void add_runtime_node(struct allot_runtime_spec *spec, const struct allot_node *node)
{
    struct runtime *runtime = (struct runtime *)spec;

    collect_node(json_object_get(runtime->reply, "nodes"), node, &runtime->problem);
    json_array_append_new(json_object_get(runtime->reply, "node_paths"), json_bytes(node->path));
}

struct runtime runtime_into(json_t *reply)
{
    collect_array(reply, "environment");
    collect_array(reply, "nodes");
    collect_array(reply, "node_paths");
    return (struct runtime){{sizeof(struct allot_runtime_spec), set_env, add_runtime_node}, reply};
}

int runtime_result(const struct runtime *runtime, int r, struct allot_error *err)
{
    return r >= 0 && runtime->problem.message[0] ? error_say(err, EINVAL, "%s", runtime->problem.message) : r;
}
