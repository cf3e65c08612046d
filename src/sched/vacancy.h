/* Which running jobs' devices the waiting jobs could use, found by scheduling a copy of the machine. */
#pragma once

#include "sched/scheduler.h"

/* `holders` is of const struct ticket *, the first to be spared first. Leaves in it only those that must go
 * for as many jobs to start as if all went, and none that would free only cores or memory. */
void vacancy_narrow(struct scheduler *scheduler, uint64_t now_usec, struct buffer *holders);

bool tickets_contain(const struct buffer *tickets, const struct ticket *ticket);
