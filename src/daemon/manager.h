/* What systemd gives a service, and expects of it. Started in any other way, the daemon finds none of it. */
#pragma once

#include "base/error.h"

#include <systemd/sd-event.h>

/* Has the log suit the journal, if that is where standard error goes. */
void manager_detect_journal();

/* The socket that systemd holds open at `path` across restarts, or -ENOENT if it passed none. */
int manager_take_socket(const char *path, struct allot_error *err);

/* From now on systemd restarts a daemon whose event loop stops turning. */
int manager_start_watchdog(sd_event *event, struct allot_error *err);

/* For `systemctl status`. */
void manager_set_status(const char *status);
