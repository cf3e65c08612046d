/* The rights and limits that a job takes from its submitter. The store keeps this layout as it is. */
#pragma once

#include <stdint.h>

#define CREDENTIALS_LIMITS 16

struct credentials {
    uint32_t uid;
    uint32_t gid;
    uint32_t umask;
    int16_t nice;
    int16_t oom_score_adjustment;
    uint32_t no_new_privileges;
    uint32_t n_groups;
    uint64_t capability_bound;
    struct {
        uint64_t soft;
        uint64_t hard;
    } limits[CREDENTIALS_LIMITS]; /* by RLIMIT_ number */
    uint32_t groups[];
};

static_assert(sizeof(struct credentials) == 288, "stored layout");
