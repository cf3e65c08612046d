#pragma once

#include "daemon/daemon.h"

/* Runs the event loop until the daemon is stopping. */
int turn_loop(struct daemon *daemon, struct allot_error *err);
