/* Builds one device's report, and owns all that it points to. Zeroed means empty. */
#pragma once

#include "base/buffer.h"

#include <allot/plugin.h>

struct report {
    /* Set `id`, `name`, `failure` and `sysfs_path` directly, to lasting text or to what report_text gives;
     * and `knows_users`. */
    struct allot_device device;
    struct buffer nodes, shared_nodes; /* of struct allot_node */
    struct buffer attributes, readings, processes, users;
    struct buffer texts; /* of char * */
};

#define auto_report __attribute__((cleanup(report_done)))

void report_done(struct report *report);

/* Lasts as long as the report. */
const char *report_text(struct report *report, const char *format, ...) ALLOT_PRINTF(2);
/* The first fault stands. */
void report_fault(struct report *report, const char *format, ...) ALLOT_PRINTF(2);
/* An empty value is left out. */
void report_attribute(struct report *report, const char *name, const char *format, ...) ALLOT_PRINTF(3);
void report_reading(struct report *report, const char *name, double value);
void report_process(struct report *report, uint32_t pid, uint64_t memory_bytes);
void report_user(struct report *report, uint32_t pid);

/* These copy the node's path. */
void report_node(struct report *report, struct allot_node node);
void report_shared_node(struct report *report, struct allot_node node);
/* Adds the card and render nodes of the device at a sysfs path. Returns how many render nodes there are, and
 * sets a fault for a node that cannot be read. */
size_t report_drm_nodes(struct report *report, const char *sysfs_path, const char *dev_root);
/* The same for a GPU, which is faulty unless its render node can be found. Returns whether it can. */
bool report_gpu_nodes(struct report *report, const char *sysfs_path, const char *dev_root);
/* Adds a node, by its path and the sysfs folder that has its numbers, or else sets a fault. */
void report_class_node(struct report *report, const char *path, const char *folder);

void report_send(struct report *report, struct allot_device_sink *sink);

void guard_drm_nodes_at(struct allot_registry *registry, const char *sysfs_path);
/* Guards the DRM nodes of every PCI function that is bound to a driver. */
void guard_drm_nodes(struct allot_registry *registry, const char *sys_root, const char *driver);
