/* What `allot doctor` needs to know of the login fence. Each takes a LoginFence. */
#pragma once

#include "protocol/json.h"

bool fence_exempts_caller(const json_t *fence);
/* Whether the exempt groups' members are no longer those that the daemon was told. */
bool fence_is_stale(const json_t *fence);
