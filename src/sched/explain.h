/* Why a job waits, in words that a person can act on. */
#pragma once

#include "sched/scheduler.h"

/* Works out every waiting job's obstacle at once. It holds until anything changes. */
void explain_prepare(struct scheduler *scheduler, uint64_t now_usec);
/* Appends one line to `text`. */
void explain_wait(struct scheduler *scheduler, const struct ticket *ticket, struct buffer *text);

/* Whether a running job can have `extra` now, passing no waiting job. Appends the devices, or else
 * why not. */
bool explain_growth(struct scheduler *scheduler, const struct ticket *ticket, const struct request *extra,
                    uint64_t now_usec, struct buffer *devices, struct buffer *why_not);
