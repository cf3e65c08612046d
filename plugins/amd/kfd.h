/* Reads KFD's topology. A GPU here is one of its nodes: a whole card, or one partition of a card. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

#define KFD_PARTITION_DEVICE "amdgpu_xcp[._]+([0-9])"

struct kfd_gpu {
    char *folder;
    unsigned node;
    char *card_path; /* its PCI function's folder */
    char *drm_path;  /* the folder of the device that has its render node, or NULL */
    unsigned part;   /* how many of its card's partitions come before it */
    uint64_t location;
    uint64_t unique_id; /* 0: none */
    uint64_t memory_bytes;
    uint64_t gfx_version;
};

struct kfd_link {
    unsigned to_node;
    unsigned count;
};

/* Appends a struct kfd_gpu for each, in the order in which ROCm numbers them. */
void kfd_read_gpus(const char *sys_root, struct buffer *gpus);
void kfd_gpus_done(struct buffer *gpus);

/* Appends a struct kfd_link for each node that XGMI joins to this one directly. */
void kfd_read_links(const struct kfd_gpu *gpu, struct buffer *links);
