#include "users.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/sysfs.h"

#include <inttypes.h>

#define NUMBERED "+([0-9])"

/* The runtime maps a few pages on every GPU that it can see. */
#define TOKEN_BYTES (UINT64_C(16) << 20)

static bool has_queue_on(const char *folder, uint64_t gpu_id)
{
    auto_buffer struct buffer queues = {0};
    uint64_t id;

    sysfs_list(&queues, NUMBERED, "%s/queues", folder);
    STRINGS_FOREACH(queue, &queues)
        if (sysfs_number(&id, "%s/queues/%s/gpuid", folder, queue) && id == gpu_id)
            return true;
    return false;
}

void users_report(const char *sys_root, const struct kfd_gpu *gpu, struct report *report)
{
    auto_buffer struct buffer pids = {0};
    uint64_t gpu_id;

    report->device.knows_users = true;
    if (!sysfs_number(&gpu_id, "%s/gpu_id", gpu->folder))
        return;

    /* Whatever opens /dev/kfd is listed, with a file for every GPU. */
    sysfs_list(&pids, NUMBERED, "%s/class/kfd/kfd/proc", sys_root);
    STRINGS_FOREACH(name, &pids) {
        auto_free char *folder = must_format("%s/class/kfd/kfd/proc/%s", sys_root, name);
        uint32_t pid = (uint32_t)strtoul(name, NULL, 10);
        uint64_t bytes = 0;

        sysfs_number(&bytes, "%s/vram_%" PRIu64, folder, gpu_id);
        if (bytes > TOKEN_BYTES || has_queue_on(folder, gpu_id)) {
            report_process(report, pid, bytes);
            report_user(report, pid);
        }
    }
}
