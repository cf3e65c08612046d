/* Joins groups two at a time, for as long as two have the same links to all the rest. A machine that is a
 * tree of switches, sockets, boards and fully linked islands ends as one group, which solves it. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "placement/problem.h"

struct grouping {
    const struct problem *problem;
    struct group *groups; /* by member; with no `best` once joined to another */
    /* A group's hash sums its links to the others, each times the other's salt. Most pairs are then told
     * apart without reading their rows. */
    uint32_t *salts, *hashes;
};

static bool look_alike(const struct grouping *grouping, size_t a, size_t b)
{
    const uint16_t *row_a = problem_row(grouping->problem, a), *row_b = problem_row(grouping->problem, b);

    if (grouping->hashes[a] - row_a[b] * grouping->salts[b] !=
        grouping->hashes[b] - row_a[b] * grouping->salts[a])
        return false;
    for (size_t i = 0; i < grouping->problem->n; i++)
        if (row_a[i] != row_b[i] && i != a && i != b && grouping->groups[i].best)
            return false;
    return true;
}

static void join(struct grouping *grouping, struct group *a, struct group *b)
{
    const struct problem *problem = grouping->problem;
    const uint16_t *row = problem_row(problem, b->member);
    int64_t link = row[a->member] * problem->unit;
    size_t most = a->most + b->most < problem->count ? a->most + b->most : problem->count;
    struct pick *best = must(malloc((most + 1) * sizeof *best));

    for (size_t total = 0; total <= most; total++) {
        size_t fewest = total > b->most ? total - b->most : 0;

        for (size_t i = fewest; i <= total && i <= a->most; i++) {
            int64_t value = a->best[i].value + b->best[total - i].value + link * (int64_t)(i * (total - i));
            if (i > fewest && value < best[total].value)
                continue;

            struct pick both = a->best[i];
            both.value = value;
            pick_join(&both, &b->best[total - i]);
            if (i == fewest)
                best[total] = both;
            else
                pick_keep_better(&best[total], &both);
        }
    }
    free(a->best);
    free(take_pointer(&b->best));
    a->best = best;
    a->most = most;
    for (size_t i = 0; i < problem->n; i++)
        grouping->hashes[i] -= row[i] * grouping->salts[b->member];
}

size_t groups_find(const struct problem *problem, struct group *groups)
{
    size_t n = problem->n, n_groups = 0;
    auto_free uint32_t *salts = must_calloc(n, sizeof *salts), *hashes = must_calloc(n, sizeof *hashes);
    struct grouping grouping = {problem, groups, salts, hashes};
    uint64_t random = 1;

    for (size_t i = 0; i < n; i++) {
        random = random * 6364136223846793005U + 1;
        salts[i] = (uint32_t)(random >> 32);
        for (size_t j = 0; j < n; j++)
            hashes[j] += problem_row(problem, i)[j] * salts[i];
        groups[i] = (struct group){i, 1, must_calloc(2, sizeof(struct pick))};
        groups[i].best[1].value = problem->own[i];
        pick_add(&groups[i].best[1], i);
    }

    /* Joining two groups makes no other two look alike, so only the joined one needs another look. */
    for (size_t a = 0; a < n; a++)
        for (bool has_grown = groups[a].best; has_grown;) {
            has_grown = false;
            for (size_t b = 0; b < n; b++)
                if (b != a && groups[b].best && look_alike(&grouping, a, b)) {
                    join(&grouping, &groups[a], &groups[b]);
                    has_grown = true;
                }
        }

    for (size_t i = 0; i < n; i++)
        if (groups[i].best)
            groups[n_groups++] = groups[i];
    return n_groups;
}
