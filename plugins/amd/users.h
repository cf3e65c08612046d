/* The processes that compute on a GPU, from KFD's list. Drawing does not go through KFD. */
#pragma once

#include "kfd.h"

#include "common/report.h"

void users_report(const char *sys_root, const struct kfd_gpu *gpu, struct report *report);
