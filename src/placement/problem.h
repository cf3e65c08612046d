/* A placement reduced to one sum: choose `count` of `n` candidates so that their own values, plus `unit`
 * times the links between them, are highest. The roles, spreading and what is left for later jobs are all
 * folded into those terms. */
#pragma once

#include "model/machine.h"

#include <stddef.h>
#include <stdint.h>

#define PICK_WORDS (DEVICES_MAX / 64)

struct problem {
    size_t n;
    size_t count;
    uint16_t *links; /* n rows of n */
    int64_t *own;    /* never negative */
    int64_t unit;    /* even; a set's value, divided by this and rounded down, ranks it by score alone */
};

/* Some of the candidates. The earliest is the highest bit of the first word. */
struct pick {
    int64_t value;
    uint64_t bits[PICK_WORDS];
};

static inline const uint16_t *problem_row(const struct problem *problem, size_t candidate)
{
    return problem->links + candidate * problem->n;
}

static inline void pick_add(struct pick *pick, size_t candidate)
{
    pick->bits[candidate / 64] |= UINT64_C(1) << (63 - candidate % 64);
}

static inline bool pick_has(const struct pick *pick, size_t candidate)
{
    return pick->bits[candidate / 64] >> (63 - candidate % 64) & 1;
}

static inline void pick_join(struct pick *pick, const struct pick *other)
{
    for (size_t i = 0; i < PICK_WORDS; i++)
        pick->bits[i] |= other->bits[i];
}

/* The higher value wins, and then the earlier candidates. */
static inline void pick_keep_better(struct pick *best, const struct pick *other)
{
    size_t i = 0;

    while (i < PICK_WORDS - 1 && other->bits[i] == best->bits[i])
        i++;
    if (other->value != best->value ? other->value > best->value : other->bits[i] > best->bits[i])
        *best = *other;
}

/* Candidates that look alike from outside: any other candidate has the same link to each of them. So which
 * of them to take depends only on how many. */
struct group {
    size_t member;     /* any one */
    size_t most;       /* its size, or the problem's count if that is less */
    struct pick *best; /* for each number from 0 to `most` */
};

/* Fills `groups`, which has room for `n`, and returns how many there are. Each `best` is the caller's to
 * free. */
size_t groups_find(const struct problem *problem, struct group *groups);

#define HALVES_MAX 20

/* For 2 to HALVES_MAX candidates. */
void halves_try_all(const struct problem *problem, struct pick *best);

/* These two improve on `best`. Their `work` counts the turns of inner loops, so that the result never depends
 * on the clock. */

/* Local search from each of the candidates `first` to `last - 1`, or as many as the work allows. */
void climb(const struct problem *problem, size_t first, size_t last, int64_t work, struct pick *best);
/* Returns whether it has shown that no set scores higher. */
bool branch(const struct problem *problem, const struct group *groups, size_t n_groups, int64_t work,
            struct pick *best);
