/*
 * AMD GPUs and their partitions, as the kernel's compute driver (KFD) lists them.
 *
 * KFD lets a process use a GPU only if its cgroup allows that GPU's render node.
 */
#pragma once

#include "errors.h"

#include "common/settings.h"

struct amd {
    const struct allot_host *host;
    struct roots roots;
    char *pci_ids;
    bool offers_integrated;
    struct error_counts errors;
};

/* Whether allot manages the card at a sysfs path. */
bool amd_offers(const struct amd *amd, const char *path);

int amd_report_all(struct amd *amd, struct allot_device_sink *sink, struct allot_error *err);
int amd_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                  struct allot_error *err);
