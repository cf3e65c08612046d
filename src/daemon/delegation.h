/* The parts of a request with which root runs a job for another scheduler: `pool`, `user` and `deny`. */
#pragma once

#include "daemon/peer.h"
#include "model/job.h"
#include "protocol/json.h"

struct delegation {
    json_t *user;       /* borrowed */
    struct buffer deny; /* strings */
    struct identity identity;
};

void delegation_done(struct delegation *delegation);

/* Given `user`, `deny` and the job's pool as they were sent, sets the job's owner and what it is denied. */
int delegation_read(const struct peer *peer, struct delegation *delegation, struct job *job,
                    struct allot_error *err);

/* The caller, or the user that it has named. */
const struct identity *delegation_owner(const struct peer *peer, const struct delegation *delegation);
/* Puts that user's ids in credentials that were taken from the caller. */
void delegation_apply(const struct delegation *delegation, struct buffer *credentials);
