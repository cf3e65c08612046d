#include "placement/placement.h"

bool placement_choose(const struct placement *placement, bool *ret_chosen)
{
    size_t left = placement->count;

    for (size_t i = 0; i < placement->n_devices; i++) {
        ret_chosen[i] = left > 0 && placement->roles[i] == PLACEMENT_CANDIDATE;
        left -= ret_chosen[i];
    }
    return false;
}
