#include "kfd.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "common/sysfs.h"

#include <fnmatch.h>
#include <inttypes.h>

#define NUMBERED "+([0-9])"

#define HEAP_PUBLIC_VRAM 1
#define HEAP_PRIVATE_VRAM 2

#define LINK_XGMI 11
#define XGMI_WEIGHT_PER_HOP 15
#define XGMI_LINKS_MAX 64

/* location_id is a PCI bus, device and function, with a partition's number laid over the function or, in some
 * kernels, put in the top four bits. We keep the domain above it. */
#define SLOT_OF(location) ((location) & ~UINT64_C(0xffff0007))

/* `key` ends in a space. One that is missing, as in older kernels, is 0. */
static uint64_t property(const char *properties, const char *key)
{
    return strtoull((properties ? text_field(properties, key) : NULL) ?: "0", NULL, 10);
}

static uint64_t read_memory(const char *folder)
{
    auto_buffer struct buffer banks = {0};
    uint64_t bytes = 0;

    sysfs_list(&banks, NUMBERED, "%s/mem_banks", folder);
    STRINGS_FOREACH(bank, &banks) {
        auto_free char *properties = sysfs_text("%s/mem_banks/%s/properties", folder, bank);
        uint64_t heap = property(properties, "heap_type ");

        if (heap == HEAP_PUBLIC_VRAM || heap == HEAP_PRIVATE_VRAM)
            bytes += property(properties, "size_in_bytes ");
    }
    return bytes;
}

/* The render node of a card, or of its first partition, hangs from the PCI function. Those of the other
 * partitions hang from devices that do not say whose they are, but KFD lists them straight after the first.
 */
static void find_card(const char *sys_root, uint64_t render_minor, const struct kfd_gpu *previous,
                      struct kfd_gpu *gpu)
{
    auto_free char *parent = sysfs_resolve("%s/class/drm/renderD%" PRIu64 "/device", sys_root, render_minor);
    auto_free char *driver = parent ? sysfs_link_name("%s/driver", parent) : NULL;
    uint64_t at = gpu->location;

    if (parent && fnmatch(KFD_PARTITION_DEVICE, basename(parent), FNM_EXTMATCH) == 0) {
        gpu->drm_path = take_pointer(&parent);
    } else if (driver && strcmp(driver, "amdgpu") == 0) {
        gpu->card_path = must_format("%s/bus/pci/devices/%s", sys_root, basename(parent));
        gpu->drm_path = take_pointer(&parent);
        return;
    }

    if (previous && at != previous->location && SLOT_OF(at) == SLOT_OF(previous->location)) {
        gpu->card_path = must(strdup(previous->card_path));
        gpu->part = previous->part + 1;
    } else {
        gpu->card_path =
            must_format("%s/bus/pci/devices/%04x:%02x:%02x.%x", sys_root, (unsigned)(at >> 32),
                        (unsigned)(at >> 8) & 0xff, (unsigned)(at >> 3) & 0x1f, (unsigned)at & 7);
    }
}

void kfd_read_gpus(const char *sys_root, struct buffer *gpus)
{
    auto_free char *topology = must_format("%s/class/kfd/kfd/topology/nodes", sys_root);
    auto_buffer struct buffer nodes = {0};
    struct kfd_gpu previous = {0};

    sysfs_list(&nodes, NUMBERED, "%s", topology);
    STRINGS_FOREACH(node, &nodes) {
        auto_free char *properties = sysfs_text("%s/%s/properties", topology, node);
        if (property(properties, "simd_count ") == 0)
            continue;

        struct kfd_gpu gpu = {
            .folder = must_format("%s/%s", topology, node),
            .node = (unsigned)strtoul(node, NULL, 10),
            .location = property(properties, "domain ") << 32 | property(properties, "location_id "),
            .unique_id = property(properties, "unique_id "),
            .gfx_version = property(properties, "gfx_target_version "),
        };
        gpu.memory_bytes = read_memory(gpu.folder) ?: property(properties, "local_mem_size ");
        find_card(sys_root, property(properties, "drm_render_minor "), previous.folder ? &previous : NULL,
                  &gpu);
        buffer_append(gpus, &gpu, sizeof gpu);
        previous = gpu;
    }
}

void kfd_gpus_done(struct buffer *gpus)
{
    VECTOR_FOREACH(struct kfd_gpu, gpu, gpus) {
        free(gpu->folder);
        free(gpu->card_path);
        free(gpu->drm_path);
    }
    buffer_clear(gpus);
}

void kfd_read_links(const struct kfd_gpu *gpu, struct buffer *links)
{
    auto_buffer struct buffer names = {0};

    sysfs_list(&names, NUMBERED, "%s/io_links", gpu->folder);
    STRINGS_FOREACH(name, &names) {
        auto_free char *properties = sysfs_text("%s/io_links/%s/properties", gpu->folder, name);

        /* All GPUs of a hive are listed, however many hops away. Partitions have weights of their own, 13 and
         * 41, for the same card and for one hop. */
        uint64_t weight = property(properties, "weight ");
        if (property(properties, "type ") != LINK_XGMI ||
            (weight > XGMI_WEIGHT_PER_HOP && weight % XGMI_WEIGHT_PER_HOP == 0))
            continue;

        /* The least bandwidth is that of one link, and the most that of all between the two. */
        uint64_t one = property(properties, "min_bandwidth "), all = property(properties, "max_bandwidth ");
        uint64_t count = one > 0 && all > one ? all / one : 1;
        struct kfd_link link = {(unsigned)property(properties, "node_to "),
                                count < XGMI_LINKS_MAX ? (unsigned)count : XGMI_LINKS_MAX};
        buffer_append(links, &link, sizeof link);
    }
}
