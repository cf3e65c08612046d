/* Why a request waits or is refused, in words that a person can act on. */
#pragma once

#include "sched/queue.h"

/* Appends one line to `text`. */
void explain_obstacle(const struct machine *machine, const struct obstacle *obstacle, struct buffer *text);

/* -ERANGE, naming the limit, if the request would not fit even an idle machine with every device back. */
int check_request_fits(const struct machine *machine, const struct request *request, struct allot_error *err);
