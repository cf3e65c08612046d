/* Turns a plugin's discovery into the host's reply. */
#pragma once

#include "plugin-host/host.h"

/* `reply` gains "devices" and "guards". */
int discovery_run(const struct host *host, json_t *reply, struct allot_error *err);
