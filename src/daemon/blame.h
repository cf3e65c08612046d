/*
 * Whether a failed programming was the card's fault or the bitstream's. One failure cannot tell, so the job
 * tries other cards: if one of the same model takes it, the card was bad, and if several refuse, the
 * bitstream is.
 */
#pragma once

#include "daemon/daemon.h"

void blame_note_refusal(struct live_job *live, struct device *card, const char *problem);

/* Fences the cards that refused the job's bitstream, where one that it holds now has taken it. */
void blame_cards(struct live_job *live);

/* After a refusal. Appends the tools' messages, and returns whether the job should try other cards, in which
 * case its request now leaves these out. */
bool blame_bitstream(struct live_job *live, struct buffer *problem);

/* Lets the waiting jobs that it refused try it again. */
void blame_forgive(struct daemon *daemon, const struct device *card);
