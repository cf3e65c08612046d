/* Tabu search: grows a set greedily from one candidate, then keeps swapping its worst member for the best
 * outsider, even at a loss. What has just moved must rest, so that the walk does not turn straight back. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "placement/problem.h"

struct walk {
    const struct problem *problem;
    size_t *order; /* the members, then the outsiders */
    size_t size;
    int64_t value;
    int64_t *gains;      /* by candidate: what it adds, or would add, to the value */
    size_t *rests_until; /* by candidate: a step */
    size_t step;
};

/* The place in `order` of the best outsider (sign 1) or the worst member (-1) that is not resting. */
static size_t find_mover(const struct walk *walk, int sign)
{
    size_t from = sign > 0 ? walk->size : 0, to = sign > 0 ? walk->problem->n : walk->size, found = from;
    int64_t highest = INT64_MIN;

    for (size_t place = from; place < to; place++) {
        size_t candidate = walk->order[place];
        int64_t gain = walk->rests_until[candidate] > walk->step ? INT64_MIN : sign * walk->gains[candidate];

        found = gain > highest ? place : found;
        highest = gain > highest ? gain : highest;
    }
    return found;
}

/* Moves a candidate into the set (sign 1) or out of it (-1). */
static void move(struct walk *walk, size_t place, int sign, size_t rest)
{
    size_t candidate = walk->order[place], edge = sign > 0 ? walk->size++ : --walk->size;
    const uint16_t *row = problem_row(walk->problem, candidate);
    int64_t unit = sign * walk->problem->unit;

    walk->order[place] = walk->order[edge];
    walk->order[edge] = candidate;
    walk->rests_until[candidate] = walk->step + rest;
    walk->value += sign * walk->gains[candidate];
    for (size_t i = 0, n = walk->problem->n; i < n; i++)
        walk->gains[i] += row[i] * unit;
}

static void keep_if_better(const struct walk *walk, struct pick *best)
{
    if (walk->value < best->value)
        return;

    struct pick pick = {walk->value};
    for (size_t place = 0; place < walk->size; place++)
        pick_add(&pick, walk->order[place]);
    pick_keep_better(best, &pick);
}

/* Single swaps cannot trade one island for another, so every other start keeps the better half of the best
 * set so far. */
static void grow(struct walk *walk, size_t start, const struct pick *best)
{
    const struct problem *problem = walk->problem;
    size_t seed = start * 1031 % problem->n; /* a prime stride, so that even a few starts are far apart */

    for (size_t i = 0; i < problem->n; i++) {
        walk->order[i] = i;
        walk->gains[i] = problem->own[i];
        walk->rests_until[i] = 0;
    }
    if (start % 2 == 1 && !pick_has(best, seed)) {
        for (size_t i = 0; i < problem->n; i++)
            if (pick_has(best, i))
                move(walk, i, 1, 0);
        while (walk->size > problem->count / 2)
            move(walk, find_mover(walk, -1), -1, 0);
    }

    size_t place = walk->size;
    while (walk->order[place] != seed)
        place++;
    move(walk, place, 1, 0);
    while (walk->size < problem->count)
        move(walk, find_mover(walk, 1), 1, 0);
}

void climb(const struct problem *problem, size_t first, size_t last, int64_t work, struct pick *best)
{
    size_t n = problem->n, n_swaps = 3 * problem->count;
    auto_free size_t *order = must_calloc(n, sizeof *order);
    auto_free size_t *rests_until = must_calloc(n, sizeof *rests_until);
    auto_free int64_t *gains = must_calloc(n, sizeof *gains);

    for (size_t start = first; start < last && work > 0; start++) {
        struct walk walk = {.problem = problem, .order = order, .gains = gains, .rests_until = rests_until};

        grow(&walk, start, best);
        keep_if_better(&walk, best);
        /* Sparse links want long rests and dense ones short, and rests of one length would make cycles. */
        for (; walk.step < n_swaps; walk.step++) {
            move(&walk, find_mover(&walk, 1), 1, 2 + walk.step % (2 + start % 7));
            move(&walk, find_mover(&walk, -1), -1, 2 + walk.step % 7 + start % 8);
            keep_if_better(&walk, best);
        }
        work -= (int64_t)((2 * problem->count + 3 * n_swaps) * n);
    }
}
