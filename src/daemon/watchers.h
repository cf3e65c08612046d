/* The callers of Watch. With none, these return at once. */
#pragma once

#include "daemon/daemon.h"

void watchers_on_job_saved(const struct live_job *live);
/* Tells of the devices that have changed. Nothing may be unsaved. */
void watchers_end_turn(struct daemon *daemon);
void watchers_done(struct daemon *daemon);
