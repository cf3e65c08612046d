/* States a placement as a problem, and gives it to the cheapest method that can settle it. */
#include "placement/placement.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "placement/problem.h"

/* What each of the two searches may spend, beyond a few readings of the matrix: a quarter of a millisecond.
 */
#define WORK 300000

/* Copies the links between the candidates, turned over for spreading. Returns whether they are all equal. */
static bool state_links(const struct placement *placement, const size_t *devices, struct problem *problem)
{
    size_t n = problem->n;
    uint16_t first = placement->scores[devices[0] * placement->n_devices + devices[1]], highest = 0;
    size_t n_equal = 0;

    problem->links = must(malloc(n * n * sizeof *problem->links));
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            problem->links[i * n + j] = placement->scores[devices[i] * placement->n_devices + devices[j]];
    for (size_t i = 0; i < n * n; i++) {
        n_equal += problem->links[i] == first;
        highest = problem->links[i] > highest ? problem->links[i] : highest;
    }
    if (placement->spread) {
        for (size_t i = 0; i < n * n; i++)
            problem->links[i] = highest - problem->links[i];
        for (size_t i = 0; i < n; i++)
            problem->links[i * n + i] = 0;
    }
    return n_equal == (first ? n * n - n : n * n);
}

/* Of two sets with the same score, the one whose devices' rows sum to less leaves the higher score free. So a
 * candidate's own value is its links to the required devices, and below one unit, how small its row is. */
static void state_own_values(const struct placement *placement, const size_t *devices,
                             struct problem *problem)
{
    int64_t count = (int64_t)problem->count, lowest = INT64_MAX, highest = 0;
    auto_free int64_t *to_required = must_calloc(problem->n, sizeof *to_required);
    int64_t n_required = 0;

    for (size_t device = 0; device < placement->n_devices; device++)
        if (placement->roles[device] == PLACEMENT_REQUIRED) {
            const uint16_t *row = placement->scores + device * placement->n_devices;

            n_required++;
            for (size_t i = 0; i < problem->n; i++)
                to_required[i] += placement->spread ? UINT16_MAX - row[devices[i]] : row[devices[i]];
        }

    problem->own = must_calloc(problem->n, sizeof *problem->own);
    for (size_t i = 0; i < problem->n; i++) {
        const uint16_t *row = placement->scores + devices[i] * placement->n_devices;
        uint32_t sum = 0;

        for (size_t device = 0; device < placement->n_devices; device++)
            sum += row[device];
        problem->own[i] = sum;
        lowest = sum < lowest ? sum : lowest;
        highest = sum > highest ? sum : highest;
    }

    /* With hundreds of devices and rows that differ greatly, ties are told apart more coarsely, so that no
     * sum overflows. */
    int64_t unit_max = INT64_MAX / 4 / (count * (count + n_required) * UINT16_MAX);
    int shift = 0;
    while (count * ((highest - lowest) >> shift) >= unit_max / 2)
        shift++;
    problem->unit = 2 * (count * ((highest - lowest) >> shift) + 1);
    for (size_t i = 0; i < problem->n; i++)
        problem->own[i] = to_required[i] * problem->unit + ((highest - problem->own[i]) >> shift);
}

/* For when the links between the chosen make no difference. */
static void take_by_own_value(const struct problem *problem, struct pick *best)
{
    for (size_t taken = 0; taken < problem->count; taken++) {
        size_t next = 0;

        for (size_t i = 1; i < problem->n; i++)
            next = problem->own[i] > problem->own[next] ? i : next;
        problem->own[next] = -1;
        pick_add(best, next);
    }
}

static bool search(const struct problem *problem, struct pick *best)
{
    size_t n = problem->n;
    auto_free struct group *groups = must_calloc(n, sizeof *groups);
    size_t n_groups = groups_find(problem, groups);
    bool is_exact = true;

    if (n_groups == 1) {
        *best = groups[0].best[problem->count];
    } else if (n <= HALVES_MAX) {
        halves_try_all(problem, best);
    } else {
        /* A good set early lets the bound cut more. The other starts are needed only if that fails. */
        int64_t work = WORK + 4 * (int64_t)(n * n);
        size_t n_early = n / 8 + 1;

        climb(problem, 0, n_early, work / 4, best);
        is_exact = branch(problem, groups, n_groups, work, best);
        if (!is_exact)
            climb(problem, n_early, n, work, best);
    }
    for (size_t i = 0; i < n_groups; i++)
        free(groups[i].best);
    return is_exact;
}

bool placement_choose(const struct placement *placement, bool *ret_chosen)
{
    auto_free size_t *devices = must_calloc(placement->n_devices + 1, sizeof *devices); /* by candidate */
    struct problem problem = {.count = placement->count};

    for (size_t device = 0; device < placement->n_devices; device++) {
        ret_chosen[device] = placement->count > 0 && placement->roles[device] == PLACEMENT_CANDIDATE;
        if (ret_chosen[device])
            devices[problem.n++] = device;
    }
    if (problem.n <= problem.count)
        return true;

    struct pick best = {.value = -1};
    bool is_exact = true;

    state_own_values(placement, devices, &problem);
    if (problem.count == 1 || state_links(placement, devices, &problem))
        take_by_own_value(&problem, &best);
    else
        is_exact = search(&problem, &best);

    for (size_t i = 0; i < problem.n; i++)
        ret_chosen[devices[i]] = pick_has(&best, i);
    free(problem.links);
    free(problem.own);
    return is_exact;
}
