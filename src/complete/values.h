/* The values that suit a flag or an argument, most of them from the daemon. */
#pragma once

#include "complete/offers.h"

/* `placeholder` is what the help calls it, as "FILE" or "ID...". `flag` is empty for an argument. It starts
 * no daemon, and waits for one without limit. */
void values_offer(struct offers *offers, const char *command, const char *flag, const char *placeholder);
