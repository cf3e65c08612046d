/*
 * Which devices living containers have, as the kernel tells it. The kubelet's word is not enough: it forgets
 * a pod that is deleted by force while that still runs, and knows of none just after it restarts. So each
 * container gets an empty mount for each of its devices, which lasts exactly as long as its processes do.
 */
#pragma once

#include "node.h"

#define MARK_SOURCE "/dev/null"

/* Where a device's mark is in a container. The caller's to free. */
char *marks_path(const struct node *node, const char *id);

/* Zeroed but for `node` means not looked for yet, which is done at most once. */
struct marks {
    const struct node *node;
    bool is_known, has_failed;
    struct buffer paths; /* strings */
};

/* Whether any of these devices is in a living container. It says so too if it cannot tell. */
bool marks_on_any(struct marks *marks, const struct buffer *ids);
