/* Holds that begin at a set time. Their devices are chosen when they are made, and they then wait for nothing
 * else. */
#pragma once

#include "daemon/daemon.h"

/* For a new hold that has a start, and has passed its queue's other checks. Pins its devices. */
int bookings_admit(struct daemon *daemon, struct job *job, struct allot_error *err);

/* For a booking that begins to wait, or has stopped waiting. */
void bookings_note(struct live_job *live);
/* Marks the devices afresh, as when some have come. */
void bookings_refresh(struct daemon *daemon);

/* Returns whether there is one whose time has come and whose devices are free. */
bool bookings_decide(struct daemon *daemon, struct decision *decision);
/* For any job. A booking that starts late still ends on time. */
void bookings_on_start(struct live_job *live);
/* That a running job could keep its devices for this long. */
int bookings_check_extension(const struct live_job *live, uint64_t time_limit_usec, struct allot_error *err);
void bookings_explain(const struct live_job *live, struct buffer *text);
