/* The flags and settings of --module-gpu, --module-fpga and --module-devices. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/units.h"
#include "common/call.h"
#include "common/cfg.h"
#include "model/machine.h"

#include <getopt.h>

#define MAJOR_LIMIT (1U << 12)

static const struct kind {
    const char *name; /* also of its section */
    const char *excluded_flag;
    uint32_t default_major; /* 0: its lists have whole numbers */
} kinds[] = {{"gpu", "excluded_gpus", 195}, {"fpga", "excluded_fpgas", 246}, {"devices", "excluded_devices"}};

static const char *setting(const struct buffer *cfg, const struct kind *kind, const char *format)
{
    auto_free char *key = must_format(format, kind->name, kind->name);

    return cfg_text(cfg, key);
}

static bool add_node(struct buffer *nodes, const char *text)
{
    struct node_range node;

    if (!node_parse(text, &node) || strings_count(nodes) == DEVICES_MAX)
        return false;
    if (!strings_contain(nodes, node_format(node).text))
        strings_add(nodes, node_format(node).text);
    return true;
}

/* "0x10" and "020" are 16, as in Hadoop's own executor. */
static bool add_minor(struct buffer *nodes, uint32_t major, const char *item)
{
    char *end;
    unsigned long minor = strtoul(item, &end, 0);
    auto_free char *text = must_format("c %u:%lu", major, minor);

    return !*end && *item != '-' && add_node(nodes, text);
}

/* "c-195:0-rwm" */
static bool add_rule(struct buffer *nodes, uint32_t major, const char *item)
{
    const char *access = strrchr(item, '-');
    if (item[1] != '-' || access < item + 2 || !access[1] || access[1 + strspn(access + 1, "rwm")])
        return false;

    auto_free char *text = must_format("%c %.*s", item[0], (int)(access - item - 2), item + 2);
    return add_node(nodes, text);
}

/* "195:0", which does not say its type. */
static bool add_pair(struct buffer *nodes, uint32_t major, const char *item)
{
    auto_free char *text = must_format("c %s", item);

    return add_node(nodes, text);
}

typedef bool item_reader(struct buffer *nodes, uint32_t major, const char *item);

static int read_list(const char *what, const char *list, item_reader *add, uint32_t major, int status,
                     struct buffer *nodes, struct allot_error *err)
{
    auto_buffer struct buffer items = {0};

    split_list(list, ",", &items);
    if (strings_count(&items) > DEVICES_MAX)
        return refuse(err, status, "%s has more devices than the limit of %d", what, DEVICES_MAX);
    STRINGS_FOREACH(item, &items)
        if (!add(nodes, major, item))
            return refuse(err, status, "%s: '%s' is not %s", what, item,
                          add == add_minor  ? "a minor number"
                          : add == add_rule ? "a device such as c-195:0-rwm"
                                            : "a device such as 195:0");
    return 0;
}

static int read_flags(int argc, char **argv, const struct kind *kind, struct call *call,
                      struct allot_error *err)
{
    struct module *module = &call->module;
    const struct option flags[] = {
        {"container_id", required_argument, NULL, 'c'},
        {kind->excluded_flag, required_argument, NULL, 'e'},
        {module->resource ? NULL : "allowed_devices", required_argument, NULL, 'a'},
        {0}};
    int r = 0;

    opterr = 0;
    for (int flag; r == 0 && (flag = getopt_long(argc, argv, module->resource ? "c:e:" : "c:e:a:", flags,
                                                 NULL)) != -1;) {
        if (flag == 'c')
            call->container = optarg;
        else if (flag == 'e')
            r = read_list(kind->excluded_flag, optarg, module->resource ? add_minor : add_rule, module->major,
                          YARN_BAD_ARGUMENTS, &module->excluded, err);
        else if (flag == 'a')
            r = read_list("allowed_devices", optarg, add_pair, 0, YARN_BAD_ARGUMENTS, &module->allowed, err);
        else
            r = refuse(err, YARN_BAD_ARGUMENTS, "'%s' is unknown, or lacks its value", argv[optind - 1]);
    }
    if (r != 0)
        return r;

    if (optind < argc)
        return refuse(err, YARN_BAD_ARGUMENTS, "unexpected argument '%s'", argv[optind]);
    if (!call->container)
        return refuse(err, YARN_BAD_ARGUMENTS, "--container_id is missing");
    if (!is_container_id(call->container))
        return refuse(err, YARN_BAD_ARGUMENTS, "'%s' is not a container id", call->container);
    return 0;
}

static int apply_allowed_minors(const struct buffer *cfg, const struct kind *kind, struct module *module,
                                struct allot_error *err)
{
    const char *list = setting(cfg, kind, "%s/%s.allowed-device-minor-numbers");
    int r = read_list("allowed-device-minor-numbers", list, add_minor, module->major, YARN_FAILED,
                      &module->allowed, err);

    module->lists_allowed = list != NULL;
    STRINGS_FOREACH(node, &module->excluded) {
        if (r == 0 && list && !strings_contain(&module->allowed, node))
            return refuse(err, YARN_FAILED, "minor %s is not in %s.allowed-device-minor-numbers",
                          strchr(node, ':') + 1, kind->name);
        strings_remove(&module->allowed, node);
    }
    return r;
}

static int apply_denied_numbers(const struct buffer *cfg, struct module *module, struct allot_error *err)
{
    auto_buffer struct buffer denied = {0};
    int r = read_list("devices.denied-numbers", cfg_text(cfg, "devices/devices.denied-numbers"), add_pair, 0,
                      YARN_FAILED, &denied, err);

    module->lists_allowed = true;
    STRINGS_FOREACH(node, &denied) {
        auto_free char *block = must_format("/sys/dev/block/%s", node + 2);

        if (strings_contain(&module->allowed, node))
            return refuse(err, YARN_FAILED, "%s is allowed, but is in devices.denied-numbers", node + 2);
        buffer_printf(&module->excluded, "%c %s%c", access(block, F_OK) == 0 ? 'b' : 'c', node + 2, '\0');
    }
    return r;
}

int module_parse(int argc, char **argv, const struct buffer *cfg, struct call *call, struct allot_error *err)
{
    const struct kind *kind = kinds;

    while (strcmp(argv[0] + strlen("--module-"), kind->name) != 0)
        if (++kind == kinds + ELEMENTS(kinds))
            return 0;
    call->kind = CALL_MODULE;
    if (strcasecmp(setting(cfg, kind, "%s/module.enabled") ?: "", "true") != 0)
        return refuse(err, YARN_FAILED, "%s needs module.enabled=true under [%s] in " CFG_NAME, argv[0],
                      kind->name);

    const char *written = kind->default_major ? setting(cfg, kind, "%s/%s.major-device-number") : NULL;
    uint64_t major = kind->default_major;
    if (written && (parse_count(written, &major, err) < 0 || major >= MAJOR_LIMIT))
        return refuse(err, YARN_FAILED, "%s.major-device-number is not one: '%s'", kind->name, written);
    call->module.major = (uint32_t)major;
    call->module.resource = kind->default_major ? kind->name : NULL;

    int r = read_flags(argc, argv, kind, call, err);
    if (r != 0)
        return r;
    if (!cfg_text(cfg, "cgroups/root") || !cfg_text(cfg, "cgroups/yarn-hierarchy"))
        return refuse(err, YARN_FAILED, CFG_NAME " needs 'root' and 'yarn-hierarchy' under [cgroups]");
    return kind->default_major ? apply_allowed_minors(cfg, kind, &call->module, err)
                               : apply_denied_numbers(cfg, &call->module, err);
}
