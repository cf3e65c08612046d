/* Branch and bound over how many to take from each group in turn. The bound lets every device still to be
 * taken have the best links that it has among the undecided groups, each link counting half at either end. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "placement/problem.h"

#include <string.h>

struct level {
    struct group group;
    int64_t promise; /* the sum of its links; deciding on well linked groups first tightens the bound */
    size_t room;     /* how many can be taken from this level on */
    size_t taken;
};

struct tree {
    const struct problem *problem;
    struct level *levels;
    size_t n_levels;
    /* By depth, level and m: the sum of a member's m best links to the other groups from that depth on. */
    uint32_t *best_links;
    /* By the number still wanted, and level: what a member's links to those already taken are worth. */
    int64_t *gains;
    int64_t *sums; /* scratch for `bound` */
    int64_t work;
    int64_t abandoned; /* the highest bound of a branch that the work did not last for */
    struct pick *best;
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static uint32_t *best_links(const struct tree *tree, size_t depth, size_t level)
{
    return tree->best_links + (level * (level + 1) / 2 + depth) * tree->problem->count;
}

/* Works up from the deepest level. A sum of m stays a valid bound where fewer than m links remain. */
static void sum_best_links(const struct tree *tree, size_t level)
{
    size_t count = tree->problem->count;
    const uint16_t *row = problem_row(tree->problem, tree->levels[level].group.member);
    uint32_t *sums = best_links(tree, level, level);

    for (size_t other = tree->n_levels; other-- > 0;) {
        const struct group *group = &tree->levels[other].group;

        if (other < level)
            sums = memcpy(best_links(tree, other, level), sums, count * sizeof *sums);
        for (size_t i = 0; other != level && i < group->most; i++)
            for (size_t m = count - 1; m > 0; m--) {
                uint32_t with = sums[m - 1] + row[group->member];
                sums[m] = with > sums[m] ? with : sums[m];
            }
    }
}

/* The most that `wanted` more could add: a knapsack over the levels from `depth` on. */
static int64_t bound(struct tree *tree, size_t depth, size_t wanted, const int64_t *gains)
{
    int64_t *sums = tree->sums, half = tree->problem->unit / 2, work = 0;
    size_t reach = 0;

    sums[0] = 0;
    for (size_t at = depth; at < tree->n_levels; at++) {
        const struct level *level = &tree->levels[at];
        const uint32_t *links = best_links(tree, depth, at);
        const struct pick *best = level->group.best;
        size_t most = level->group.most, fewest = wanted - least(wanted, level->room - most);

        for (size_t i = 0; i < most && reach < wanted; i++)
            sums[++reach] = INT64_MIN / 2;
        fewest += fewest == 0;
        if (most == 1) { /* the same, but this is where the time goes */
            int64_t value = best[1].value + gains[at] + half * links[wanted - 1];

            for (size_t total = reach; total >= fewest; total--)
                sums[total] = sums[total - 1] + value > sums[total] ? sums[total - 1] + value : sums[total];
        } else {
            for (size_t total = reach; total >= fewest; total--)
                for (size_t i = least(most, total); i > 0; i--) {
                    int64_t with =
                        sums[total - i] + best[i].value + (int64_t)i * (gains[at] + half * links[wanted - i]);
                    sums[total] = with > sums[total] ? with : sums[total];
                }
        }
        work += (int64_t)((reach - fewest + 1) * least(most, wanted)) + 6;
    }
    tree->work -= work;
    return sums[wanted];
}

static void keep_if_better(struct tree *tree, size_t depth, int64_t value)
{
    if (value < tree->best->value)
        return;

    struct pick pick = {value};
    for (const struct level *level = tree->levels; level < tree->levels + depth; level++)
        if (level->taken > 0)
            pick_join(&pick, &level->group.best[level->taken]);
    pick_keep_better(tree->best, &pick);
    tree->work -= (int64_t)(depth + 8 * tree->problem->count);
}

/* Whether nothing that was abandoned could have scored higher. */
static bool is_proven(const struct tree *tree)
{
    return tree->abandoned / tree->problem->unit <= tree->best->value / tree->problem->unit;
}

static void explore(struct tree *tree, size_t depth, size_t wanted, int64_t value)
{
    const int64_t *gains = tree->gains + wanted * tree->n_levels;

    for (; depth < tree->n_levels && tree->levels[depth].room >= wanted; depth++) {
        struct level *level = &tree->levels[depth];
        const uint16_t *row = problem_row(tree->problem, level->group.member);

        /* A branch that can only equal the best may still hold earlier devices. */
        if (wanted > 1) {
            int64_t highest = value + bound(tree, depth, wanted, gains);
            if (highest < tree->best->value)
                return;
            if (tree->work < 0) {
                tree->abandoned = highest > tree->abandoned ? highest : tree->abandoned;
                return;
            }
        }
        for (level->taken = least(level->group.most, wanted); level->taken > 0; level->taken--) {
            int64_t taken = (int64_t)level->taken, unit = taken * tree->problem->unit;
            int64_t with = value + level->group.best[taken].value + taken * gains[depth];
            int64_t *next_gains = tree->gains + (wanted - level->taken) * tree->n_levels;

            if (level->taken == wanted) {
                keep_if_better(tree, depth + 1, with);
                continue;
            }
            for (size_t at = depth + 1; at < tree->n_levels; at++)
                next_gains[at] = gains[at] + unit * row[tree->levels[at].group.member];
            tree->work -= 4 * (int64_t)(tree->n_levels - depth);
            explore(tree, depth + 1, wanted - level->taken, with);
            if (tree->work < 0 && !is_proven(tree))
                return;
        }
    }
}

static int compare_levels(const void *left, const void *right)
{
    const struct level *a = left, *b = right;

    if (a->promise != b->promise)
        return a->promise > b->promise ? -1 : 1;
    return a->group.member < b->group.member ? -1 : 1;
}

bool branch(const struct problem *problem, const struct group *groups, size_t n_groups, int64_t work,
            struct pick *best)
{
    size_t count = problem->count, n_sums = n_groups * (n_groups + 1) / 2 * count;

    work -= (int64_t)(n_groups * problem->n * count);
    if (work < 0)
        return false;

    auto_free struct level *levels = must_calloc(n_groups, sizeof *levels);
    auto_free uint32_t *links = must_calloc(n_sums, sizeof *links);
    auto_free int64_t *gains = must_calloc((count + 1) * n_groups, sizeof *gains);
    auto_free int64_t *sums = must_calloc(count + 1, sizeof *sums);
    struct tree tree = {problem, levels, n_groups, links, gains, sums, work, 0, best};

    for (size_t i = 0; i < n_groups; i++) {
        levels[i].group = groups[i];
        for (size_t j = 0; j < problem->n; j++)
            levels[i].promise += problem_row(problem, groups[i].member)[j];
    }
    qsort(levels, n_groups, sizeof *levels, compare_levels);
    for (size_t i = n_groups, room = 0; i-- > 0;) {
        levels[i].room = room += levels[i].group.most;
        sum_best_links(&tree, i);
    }
    explore(&tree, 0, count, 0);
    return is_proven(&tree);
}
