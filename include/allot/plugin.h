/*
 * The contract between allot and a device vendor's plugin.
 *
 * A plugin is a shared object that exports one symbol, `allot_plugin`. It is loaded in a process of its own,
 * its calls are made one at a time, and each has a deadline after which that process is killed and started
 * afresh. Calls return zero or a negative errno.
 *
 * Whatever allot passes in is borrowed until the call returns, except the host and its options, which last as
 * long as the plugin. Whatever a plugin passes to one of allot's functions is copied before that returns.
 */
#ifndef ALLOT_PLUGIN_H
#define ALLOT_PLUGIN_H

#include <allot/error.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Raised only by an incompatible change. Structures that open with a size grow at their end instead. */
#define ALLOT_PLUGIN_ABI 1

#define ALLOT_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

struct allot_host {
    uint32_t size;
    /* Non-zero unless isolation is advisory. */
    int enforced;
    /* Relative paths in options start here. */
    const char *config_dir;

    /* The values of a setting, ending in NULL: one for a scalar, any number for a list. NULL if it
     * is unset. */
    const char *const *(*option)(const struct allot_host *host, const char *name);
    /* Blames a setting, so that the admin is shown its file and line. Return its result from `open`. */
    int (*reject_option)(const struct allot_host *host, const char *name, struct allot_error *err,
                         const char *format, ...) ALLOT_PRINTF(4);
    /* Writes the message to `err` and returns -errnum. */
    int (*fail)(struct allot_error *err, int errnum, const char *format, ...) ALLOT_PRINTF(3);
};

struct allot_node {
    const char *path;
    /* 'c' or 'b'. With 0, allot takes the type and numbers from the path, and a device whose path is not a
     * device node is offline. */
    char type;
    uint32_t major;
    uint32_t minor;
};

struct allot_registry {
    uint32_t size;
    /* Names the resource that the plugin's devices count as, such as "gpu". Required. */
    void (*set_resource)(struct allot_registry *registry, const char *name);
    /* Denies these numbers to every job that was not granted them, discovered or not. It is what keeps
     * devices closed while the driver is not answering, and when one is plugged in. With no guard, no job at
     * all starts until the first discovery ends. */
    void (*guard)(struct allot_registry *registry, char type, uint32_t major, uint32_t first_minor,
                  uint32_t last_minor);
};

struct allot_attribute {
    const char *name;
    const char *value;
};

struct allot_device {
    uint32_t size;
    /* Unique on the machine and the same after a reboot. Up to 127 bytes, with no comma, space or control
     * character. */
    const char *id;
    /* Optional: a short name that people may type instead, such as "gpu0". */
    const char *name;
    /* NULL if the device is usable, else why not. A faulty device with no nodes is taken as a placeholder,
     * and forgotten when it is no longer reported. */
    const char *fault;
    /* Only the device's holder may open these. No node may belong to two devices. */
    const struct allot_node *nodes;
    size_t n_nodes;
    /* Shown in listings; "model" has a column. */
    const struct allot_attribute *attributes;
    size_t n_attributes;
};

struct allot_device_sink {
    uint32_t size;
    /* Devices are listed, and by default handed out, in the order they are added. */
    void (*add)(struct allot_device_sink *sink, const struct allot_device *device);
};

/* What a job needs, beyond its devices' own nodes, in order to use them. */
struct allot_runtime_spec {
    uint32_t size;
    /* Overrides a variable of the submitter's; a NULL value removes it. */
    void (*set_env)(struct allot_runtime_spec *spec, const char *name, const char *value);
    /* Lets the job open a guarded node that belongs to no device, such as a shared control node. */
    void (*add_node)(struct allot_runtime_spec *spec, const struct allot_node *node);
};

/* Some of this plugin's devices, and the job that they concern. */
struct allot_grant {
    uint32_t size;
    uint64_t job_id;
    uint32_t uid;
    const char *const *ids; /* in discovery order */
    size_t n_ids;
    /* Non-zero if the kernel hides all other devices from the job; not so for a lease, or without root. */
    int confined;
};

struct allot_plugin {
    uint32_t abi;  /* ALLOT_PLUGIN_ABI */
    uint32_t size; /* sizeof as the plugin was built; later members count as NULL */
    const char *name;
    /* The settings it takes, ending in NULL. Any other is an error in the config. */
    const char *const *options;

    /* Register: checks the settings and names the resource. It must not touch the driver, because no job
     * starts until every plugin has registered, and `allotd --check` calls it too. */
    int (*open)(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                struct allot_error *err);

    /* Reports every device, faulty ones too. Called at the start, then at intervals as the health check.
     * -ENODEV means that the machine has no such hardware. */
    int (*discover)(void *state, struct allot_device_sink *sink, struct allot_error *err);

    /* Optional. Called before a job starts, and with only the new devices when a running job gets more.
     * After a crash it may be repeated with no `released` between. Also called once after `open`, before
     * any `discover`, with job 0 and no ids: that spec goes to every job that holds none of these devices. */
    int (*allocated)(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                     struct allot_error *err);

    /* Optional. Called when the job's last process is gone, or to undo `allocated`, even one that failed.
     * The devices pass on when it returns, or are drained if it fails. It must be safe to repeat. */
    int (*released)(void *state, const struct allot_grant *grant, struct allot_error *err);

    /* Optional. Picks `count` of the candidates, as indexes into their ids. If it fails, or its answer is
     * not a set of free devices, allot's own choice stands. */
    int (*choose)(void *state, const struct allot_grant *candidates, size_t count, size_t *ret_indexes,
                  struct allot_error *err);

    /* Optional. Not called when the process is killed. */
    void (*close)(void *state);
};

__attribute__((visibility("default"))) extern const struct allot_plugin allot_plugin;

#ifdef __cplusplus
}
#endif

#endif
