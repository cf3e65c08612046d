/* Removes the jobs that ended longer ago than history is kept, with their logs, a little in each turn. */
#pragma once

#include "daemon/daemon.h"

/* Takes a step if one is due. It makes commits of its own, so nothing may be unsaved. */
void retention_work(struct daemon *daemon);
void retention_done(struct daemon *daemon);
