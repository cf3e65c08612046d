/*
 * Who holds what, for every kind of device and countable resource. Only these functions change a device's
 * holder or a job's `held` list, so the two always agree, and no device is held past its whole.
 */
#pragma once

#include "model/job.h"

/* Countable resources only; devices are taken one by one. */
void ledger_charge(struct machine *machine, const struct request *request);
void ledger_refund(struct machine *machine, const struct request *request);

/* The devices must exist and have room for it. */
void ledger_take(struct machine *machine, struct job *job, const struct buffer *ids);
/* Marks those of a job's devices that no other shares as on their way back. They are still its own. */
void ledger_begin_release(struct machine *machine, const struct buffer *ids);
void ledger_give_back(struct machine *machine, struct job *job, const struct buffer *ids);

/* Enters a stored job's `held` list after a restart. -EBUSY, changing nothing, if the store contradicts
 * itself. */
int ledger_readopt(struct machine *machine, const struct job *job, struct allot_error *err);
