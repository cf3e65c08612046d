/* The paths in a call, which must all lie within the directories that allotd's config gives the NodeManager.
 */
#pragma once

#include "agent/agent.h"

struct place {
    const char *root; /* one of the configured directories */
    char *below;      /* the rest, with no ".", ".." or spare slash; may be empty */
};

#define auto_place __attribute__((cleanup(place_done)))

/* False if the path is not in, or one of, the roots. */
bool place_find(const struct buffer *roots, const char *path, struct place *place);
void place_done(struct place *place);
int refuse_path(struct agent *agent, const char *path);

/* These return an O_PATH descriptor or a bare errno. */
/* Leaves the process acting as the NodeManager, which must own the root. */
int open_root(const struct agent *agent, const char *root);
/* Follows no link. With `mode`, makes the directories that are missing. */
int open_below(int dir_fd, const char *path, mode_t mode);
/* Leaves the process acting as root, which alone can write there. This one can be read and locked. */
int open_run_directory(const struct agent *agent);
