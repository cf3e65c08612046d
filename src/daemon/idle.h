/*
 * Takes devices back from holders that leave them idle while others wait, if the config asks for that.
 *
 * Only an unbroken run of readings of no use counts, and none of it is stored, so a restart begins afresh.
 */
#pragma once

#include "daemon/daemon.h"

/* After each of its discoveries, and its failures. */
void idle_take_readings(struct daemon *daemon, struct plugin *plugin);
/* At the start, and after a reload. */
void idle_apply_config(struct daemon *daemon);
