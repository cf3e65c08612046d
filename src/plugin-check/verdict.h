/* One line of the result for each check, and a fix under each that fails. */
#pragma once

#include "base/buffer.h"

struct verdict {
    const char *check;
    const char *fix;
    struct buffer problems; /* the first few */
    size_t n_problems;
};

#define VERDICT_PRINTF __attribute__((format(printf, 2, 3)))

void verdict_object(struct verdict *verdict, const char *format, ...) VERDICT_PRINTF;
/* Prints its problems or, with none, the words given. Returns whether it held. */
bool verdict_give(struct verdict *verdict, const char *format, ...) VERDICT_PRINTF;
void verdict_skip(const char *check, const char *reason);
void verdict_note(const char *text);

/* Prints the totals, and returns the program's exit status. */
int verdict_sum_up(void);
