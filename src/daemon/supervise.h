/* A running job's dealings with its shim: the orders that it is sent, and what its report or its
 * death means. */
#pragma once

#include "daemon/shims.h"

void supervise_on_report(struct live_job *live, const struct shim_report *report);

/* After a restart. Repeats whatever orders the last daemon may have saved but not sent. */
int supervise_readopt(struct live_job *live, struct allot_error *err);

bool supervise_go(const struct live_job *live);
void supervise_cancel(struct live_job *live);
void supervise_send_time_limit(const struct live_job *live);
