/* The answer to a shell: a line that says what kind of thing comes next, then for "words" one line for each,
 * with a tab before its description. */
#pragma once

#include "base/buffer.h"

struct offers {
    const char *typed; /* the word so far */
    size_t lead;       /* how much of it stays before each value: "--device=gpu0," */
    const char *kind;  /* "words", "files", "directories", "users" or "command N" */
    struct buffer lines;
};

static inline const char *offers_stem(const struct offers *offers)
{
    return offers->typed + offers->lead;
}

/* Leaves out a value that does not continue the word, or that a shell could take for anything but itself. */
void offers_add(struct offers *offers, const char *value, const char *description);
void offers_print(const struct offers *offers);
