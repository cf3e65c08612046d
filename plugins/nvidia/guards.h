/* The nodes that are denied to jobs before the driver has been asked anything. */
#pragma once

#include "settings.h"

/* Returns the major under which the capability nodes are guarded, or -1 if they have none yet. */
int guards_register(const struct settings *settings, struct allot_registry *registry);
