/* Which of the free devices a job gets, by the links between them. docs/placement.md gives the rules. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum placement_role {
    PLACEMENT_CANDIDATE,
    PLACEMENT_REQUIRED,  /* in the job's set whatever else is */
    PLACEMENT_BYSTANDER, /* free for later jobs, but not for this one */
};

struct placement {
    size_t n_devices;       /* up to DEVICES_MAX */
    const uint16_t *scores; /* n_devices rows of n_devices, symmetric, with zeros on the diagonal */
    const uint8_t *roles;   /* of enum placement_role */
    size_t count;           /* how many candidates to choose; no more than there are */
    bool spread;            /* the lowest score is wanted, not the highest */
};

/* Sets `ret_chosen` for each device: true for the chosen candidates only. Of sets that score alike, it takes
 * the one that leaves the best sets for later jobs, and then the earliest devices. Returns whether the score
 * is known to be the best; its work is bounded either way. */
bool placement_choose(const struct placement *placement, bool *ret_chosen);
