/* A time to come, as people write it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* "+2h", "14:00" (the next one), "2pm", "tomorrow 9:00", "fri 9:00", "2027-03-01 09:00", "2027-03-01T09:00Z".
 * In the local zone unless it names an offset. */
int when_parse(const char *text, uint64_t now_usec, uint64_t *ret_usec, struct allot_error *err);
