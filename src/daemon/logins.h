/*
 * The login fence: one device filter on systemd's user.slice, so that logins get devices only through jobs.
 * A login is beneath that cgroup from its start, so none is ever unfenced. An ancestor's denial is final,
 * so the exemptions are in the same filter, by uid.
 */
#pragma once

#include "daemon/methods.h"

/* Makes the kernel agree with the store. A fence that cannot be put in force does not stop the daemon. */
void logins_start(struct daemon *daemon);
/* For when the managed numbers or the leases have changed. */
void logins_refresh(struct daemon *daemon);
/* Leaves the fence in force. */
void logins_done(struct daemon *daemon);
/* Turns it off, for an instance that is open but not serving. */
int logins_teardown(struct daemon *daemon, struct allot_error *err);

method_handler method_get_login_fence, method_set_login_fence;
