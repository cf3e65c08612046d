/*
 * The contract between allot and a device vendor's plugin.
 *
 * A plugin is a shared object that exports one symbol, `allot_plugin`. It is loaded in a process of its own,
 * its calls are made one at a time, and each has a deadline after which that process is killed and started
 * afresh, with any program that it has started. Calls return zero or a negative errno.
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

    /* Non-zero if the config names this plugin; zero if it is only being tried, as when there is no config.
     */
    int is_listed;
    /* Asks for `discover` to be called soon. It may be called at any time, from any thread. */
    void (*wake)(const struct allot_host *host);
    /* Runs a program, looked for in PATH unless argv[0] has a slash, with `input` (or nothing) to read, and
     * waits for it. Its standard output is lent until the next run, even after a failure; `ret_output` may be
     * NULL. -ENOENT if there is no such program, and -ECHILD, with its last words, if it does not exit with
     * 0. During `program`, its latest line is shown as progress. */
    int (*run)(const struct allot_host *host, const char *const *argv, const char *input,
               const char **ret_output, struct allot_error *err);

    /* A folder for what must outlast this process; begin your files' names with the plugin's. It is the
     * daemon's own, or in a check an empty one that is then removed. */
    const char *state_dir;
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

/* Names are in lower case. Jobs can ask by any attribute, and these mean something to allot too:
 *
 *   vendor      "nvidia". A job's devices of one resource all have the same.
 *   model       "NVIDIA A100-SXM4-80GB"
 *   memory      In MiB.
 *   pci         "0000:3b:00.0". A PCI function belongs to the first plugin that reports it.
 *   numa        The number of its NUMA node; or else
 *   cpus        the CPUs near it, as in "0-19,40-59".
 *   partition   Marks a part of a larger device, and names its shape: "1g.10gb".
 *   image       What an FPGA says that it holds, as `read_image` gives it.
 *   programmable  "no" if the plugin has `program`, but not for this device.
 */
struct allot_attribute {
    const char *name;
    const char *value;
};

/* Report only what is known. allot shows "utilization" (percent), "memory_used" (MiB), "temperature"
 * (degrees Celsius) and "power" (watts), and passes on any other. */
struct allot_reading {
    const char *name;
    double value;
};

/* Shown, if such a process exists. */
struct allot_process {
    uint32_t pid;
    uint64_t memory_bytes; /* 0: unknown */
};

struct allot_device {
    uint32_t size;
    /* Unique on the machine and the same after a reboot. Up to 127 bytes, with no comma, space or control
     * character. */
    const char *id;
    /* Optional: a short name that people may type instead, such as "gpu0". */
    const char *name;
    /* NULL if the device is usable, else why not; it is offline for as long as that is said. A faulty device
     * with no nodes is taken as a placeholder, and forgotten when it is no longer reported. */
    const char *fault;
    /* Only the device's holder may open these. No node may belong to two devices. */
    const struct allot_node *nodes;
    size_t n_nodes;
    const struct allot_attribute *attributes;
    size_t n_attributes;

    /* NULL, or how it has failed. It is then fenced, across restarts, until an admin resumes it. So report an
     * event once, and a lasting condition each time. */
    const char *failure;
    /* Nodes that other devices list too, such as a partition's parent. Only their holders may open them. */
    const struct allot_node *shared_nodes;
    size_t n_shared_nodes;
    /* Optional: its PCI function's folder in sysfs, or a link to that. allot then works out "pci", "numa" and
     * its links, where the plugin gives none. */
    const char *sysfs_path;
    const struct allot_reading *readings;
    size_t n_readings;
    const struct allot_process *processes;
    size_t n_processes;

    /* The pids that are working on it, not just drawing a desktop or watching. While one is outside allot,
     * the device is not handed out. */
    const uint32_t *users;
    size_t n_users;
    /* Non-zero if there are no others. If not, any process that has one of `nodes` open counts too. */
    int knows_users;
};

/* What joins two devices, as the score that a job's set gets for the pair. */
enum allot_link {
    ALLOT_LINK_SYSTEM = 10,      /* SYS: across NUMA nodes */
    ALLOT_LINK_NODE = 20,        /* NODE: across the host bridges of one NUMA node */
    ALLOT_LINK_HOST_BRIDGE = 30, /* PHB */
    ALLOT_LINK_SWITCHES = 40,    /* PXB: several PCIe switches */
    ALLOT_LINK_SWITCH = 50,      /* PIX: one PCIe switch */
    ALLOT_LINK_BOARD = 60,       /* the same board */
    ALLOT_LINK_DIRECT = 100      /* for each NVLink or XGMI link */
};

struct allot_device_sink {
    uint32_t size;
    /* Devices are listed, and by default handed out, in the order they are added. */
    void (*add)(struct allot_device_sink *sink, const struct allot_device *device);
    /* For two devices that have been added, in either order. Up to 65,535. */
    void (*link)(struct allot_device_sink *sink, const char *id, const char *other_id, unsigned score);
    /* For guards that `open` could not know of, as when the driver was loaded since. They count even if
     * `discover` fails, and may be repeated. The resource cannot be changed. */
    struct allot_registry *registry;
};

/* What a job needs, beyond its devices' own nodes, in order to use them. */
struct allot_runtime_spec {
    uint32_t size;
    /* Overrides a variable of the submitter's; a NULL value removes it. */
    void (*set_env)(struct allot_runtime_spec *spec, const char *name, const char *value);
    /* Lets the job open a guarded node that belongs to no device, such as a shared control node. */
    void (*add_node)(struct allot_runtime_spec *spec, const struct allot_node *node);
};

/* What a container needs beyond that, since it has none of the host's files. Paths are absolute. */
struct allot_container_spec {
    uint32_t size;
    /* For variables and nodes that only a container needs. It has no node that nobody has listed. */
    struct allot_runtime_spec *runtime;
    void (*add_mount)(struct allot_container_spec *spec, const char *host_path, const char *container_path,
                      int is_writable);
    /* A volume that the engine makes if it has none of that name. `driver` may be NULL. */
    void (*add_volume)(struct allot_container_spec *spec, const char *name, const char *driver,
                       const char *container_path, int is_writable);
    /* The name by which the engine knows an OCI runtime. */
    void (*set_runtime)(struct allot_container_spec *spec, const char *name);
    /* Uses the vendor's own CDI spec for a device, such as "nvidia.com/gpu=GPU-1b2c". Returns zero, and does
     * nothing, if no installed spec has it or the engine cannot use one. */
    int (*add_cdi_device)(struct allot_container_spec *spec, const char *name);
    /* Tells the user what the container will lack, and how to mend that. */
    void (*warn)(struct allot_container_spec *spec, const char *message);
};

/* The `job_id` for a container that is another scheduler's. */
#define ALLOT_NOT_A_JOB INT32_MAX

/* Some of this plugin's devices, and the job that they concern. */
struct allot_grant {
    uint32_t size;
    uint64_t job_id;
    uint32_t uid;
    const char *const *ids; /* in discovery order */
    size_t n_ids;
    /* Non-zero if the kernel hides all other devices from the job; not so for a lease, or without root. */
    int confined;

    /* For `choose`: non-zero if the job wants its devices far apart. */
    int spread;
    /* An attribute of `ids[index]` as it was last discovered, or NULL. */
    const char *(*attribute)(const struct allot_grant *grant, size_t index, const char *name);

    /* Non-zero if it is for a container, which sees no other device, not even one that allot leaves alone. */
    int container;
};

#define ALLOT_IMAGE_SIZE 128

/* What a bitstream says of itself. Leave empty what it does not say. */
struct allot_bitstream {
    uint32_t size;
    /* What `read_image` will give for a card that holds it. */
    char image[ALLOT_IMAGE_SIZE];
    /* It fits only a card whose attribute of this name has this value. */
    char attribute[32];
    char value[128];
};

enum allot_plugin_flags {
    /* No other call uses anything that `discover` has stored. They are then made in a second process, which
     * never discovers, so that no job waits for a health check. */
    ALLOT_PLUGIN_DISCOVERS_APART = 1,
    /* When a running job gets more devices, `allocated` is given all of the job's, those in use too. Commands
     * that are then started in the job get variables that name them all. It is also called, at any time and
     * with no `released` to follow, to learn what a container with some devices would get. */
    ALLOT_PLUGIN_ALLOCATES_ALL = 2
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

    /* Optional. Called before a job starts, and with only the new devices when a running job gets more (but
     * see ALLOT_PLUGIN_ALLOCATES_ALL). After a crash it may be repeated with no `released` between. Also
     * called once after `open`, before any `discover`, with job 0 and no ids: that spec goes to every job
     * that holds none of these devices. */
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

    uint32_t flags; /* of enum allot_plugin_flags */

    /* The rest is for devices that take a bitstream. Like the calls of a plugin that discovers apart, these
     * may use nothing that `discover` has stored. `path` is allot's own copy, which never changes, and whose
     * content a user chose. */

    /* Such as ".aocx". The path that `program` gets ends in it. */
    const char *bitstream_suffix;

    /* Optional; without it, any file is accepted. Checks a bitstream when a job is submitted, without
     * touching a card. -ENOEXEC means that it is not in this plugin's format; any other failure, that it is
     * damaged. */
    int (*inspect)(void *state, const char *path, struct allot_bitstream *ret_bitstream,
                   struct allot_error *err);

    /* Loads it into the one device of `card`. Each call has a process of its own, so they overlap. */
    int (*program)(void *state, const struct allot_grant *card, const char *path, struct allot_error *err);

    /* Optional. Asks the one device of `card` what it holds, before each job that names a bitstream and
     * after `program`. Empty if it holds nothing. */
    int (*read_image)(void *state, const struct allot_grant *card, char ret_image[ALLOT_IMAGE_SIZE],
                      struct allot_error *err);

    /* Optional. Says what a container needs besides the devices' nodes and what `allocated` gives. It may be
     * called at any time, also for devices that are in use, so it must leave them as they are. */
    int (*describe_container)(void *state, const struct allot_grant *grant, struct allot_container_spec *spec,
                              struct allot_error *err);
};

__attribute__((visibility("default"))) extern const struct allot_plugin allot_plugin;

#ifdef __cplusplus
}
#endif

#endif
