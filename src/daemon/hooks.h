/* Asks the plugins about a job's devices, each plugin at its own pace. While any is being asked, the job's
 * `hooks_running` is not zero. If none needs asking, the handler is called before these return. */
#pragma once

#include "daemon/daemon.h"

struct hook_result {
    struct buffer ids; /* the devices, which a plugin's own choice may have changed */
    struct buffer environment;
    struct buffer nodes;
    char *problem; /* NULL on success */
};

typedef void hook_handler(struct live_job *live, const struct hook_result *result, void *userdata);

/* For devices that the job has just taken. Those in `pins` are not open to a plugin's choice. */
void hooks_allocate(struct live_job *live, const struct buffer *ids, const struct buffer *pins,
                    hook_handler *handle, void *userdata);

/* Gives each device back once its plugin has let it go, then settles the job. A device whose plugin fails to
 * is drained. */
void hooks_release(struct live_job *live, const struct buffer *ids);
