/* Takes one plugin's discovery into the machine. */
#pragma once

#include "daemon/daemon.h"
#include "plugins/plugin.h"

/* What cannot be taken becomes the plugin's `problem`, and its nodes stay denied. */
void merge_devices(struct daemon *daemon, struct plugin *plugin, const json_t *reports);
/* The same for a discovery of which nothing can be. */
void merge_reject_all(struct plugin *plugin, const json_t *reports, const char *problem);
