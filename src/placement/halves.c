/* Tries every set of a few candidates, as a subset of the earlier half with one of the later. Tables bring a
 * set down to three additions, so the time is short whatever the links are.
 *
 * Bit 0 of a subset is its half's last candidate, so that of two subsets the higher number is the earlier. */
#include "placement/problem.h"

#define HALF_MAX (HALVES_MAX / 2)
#define QUARTER_MAX (HALF_MAX - HALF_MAX / 2)
#define SAME_SIZE_MAX 252 /* 5 of 10 */
static_assert(HALF_MAX == 10, "SAME_SIZE_MAX is for halves of 10");

struct half {
    size_t last, size;
    int64_t values[1 << HALF_MAX]; /* by subset */
};

/* What a candidate's links to a subset are worth. */
static int64_t gain(const struct problem *problem, size_t candidate, const struct half *half, unsigned subset)
{
    const uint16_t *row = problem_row(problem, candidate);
    int64_t sum = 0;

    for (; subset; subset &= subset - 1)
        sum += row[half->last - (size_t)__builtin_ctz(subset)];
    return sum * problem->unit;
}

static void half_init(const struct problem *problem, size_t last, size_t size, struct half *half)
{
    half->last = last;
    half->size = size;
    half->values[0] = 0;
    for (unsigned subset = 1; subset < 1U << size; subset++) {
        size_t candidate = last - (size_t)__builtin_ctz(subset);
        unsigned rest = subset & (subset - 1);

        half->values[subset] =
            half->values[rest] + problem->own[candidate] + gain(problem, candidate, half, rest);
    }
}

static void sum_every_subset(const int64_t *terms, int64_t sums[1 << QUARTER_MAX], size_t n_terms)
{
    sums[0] = 0;
    for (size_t i = 0; i < n_terms; i++)
        for (unsigned subset = 0; subset < 1U << i; subset++)
            sums[subset + (1U << i)] = sums[subset] + terms[i];
}

void halves_try_all(const struct problem *problem, struct pick *best)
{
    struct half early, late;
    uint16_t by_size[HALF_MAX + 1][SAME_SIZE_MAX] = {0}; /* the late subsets, earliest first */
    size_t n_by_size[HALF_MAX + 1] = {0};
    unsigned best_set = 0;
    int64_t best_value = -1;

    half_init(problem, problem->n / 2 - 1, problem->n / 2, &early);
    half_init(problem, problem->n - 1, problem->n - early.size, &late);
    for (unsigned b = 1U << late.size; b-- > 0;) {
        int size = __builtin_popcount(b);
        by_size[size][n_by_size[size]++] = (uint16_t)b;
    }

    size_t n_low = late.size / 2;
    for (unsigned a = 1U << early.size; a-- > 0;) {
        size_t taken = (size_t)__builtin_popcount(a), wanted = problem->count - taken;
        int64_t gains[HALF_MAX] = {0}, low[1 << QUARTER_MAX], high[1 << QUARTER_MAX];

        if (taken > problem->count || wanted > late.size)
            continue;
        for (size_t i = 0; i < late.size; i++)
            gains[i] = gain(problem, late.last - i, &early, a);
        sum_every_subset(gains, low, n_low);
        sum_every_subset(gains + n_low, high, late.size - n_low);

        for (size_t i = 0; i < n_by_size[wanted]; i++) {
            unsigned b = by_size[wanted][i];
            int64_t value =
                early.values[a] + late.values[b] + low[b & ((1U << n_low) - 1)] + high[b >> n_low];

            if (value > best_value) {
                best_value = value;
                best_set = a << late.size | b;
            }
        }
    }
    *best = (struct pick){best_value, {(uint64_t)best_set << (64 - problem->n)}};
}
