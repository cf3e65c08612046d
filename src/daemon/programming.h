/*
 * Sees to it that a job's cards hold its bitstream before it starts. A card's record is cleared on disk
 * before programming begins and set only after it has ended well, so no crash leaves one that is wrong.
 */
#pragma once

#include "daemon/daemon.h"

/* With `may_retry`, the job's request has been changed to leave out the cards that refused. */
typedef void programming_handler(struct live_job *live, const char *problem, bool may_retry);

/* For a job that has just taken its devices. If they need nothing, the handler is called before this returns.
 */
void programming_begin(struct live_job *live, programming_handler *handle);
void programming_on_saved(struct live_job *live);
/* When the daemon stops. */
void programming_forget(struct live_job *live);

/* For devices that a job is about to use. One that names no bitstream may load its own. */
void programming_note_holder(const struct live_job *live, const struct buffer *ids);

/* Appends how it is going with one card, or with NULL all of them. */
void programming_describe(const struct live_job *live, const struct device *card, struct buffer *text);
