#include "sched/line.h"

#include "base/alloc.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;

    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    if (*a->fair_key != *b->fair_key)
        return *a->fair_key < *b->fair_key ? -1 : 1;
    return (a->first_rank > b->first_rank) - (a->first_rank < b->first_rank);
}

/* The first that does not go before it. */
static size_t find(const struct line *line, const struct place *place)
{
    size_t low = line->begin, high = line->end;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (compare_places(&line->places[middle], place) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void make_room_at_both_ends(struct line *line)
{
    size_t count = line->end - line->begin, margin = count / 2 + 1;
    struct place *places = must_calloc(count + 2 * margin, sizeof *places);

    if (count > 0)
        memcpy(places + margin, line->places + line->begin, count * sizeof *places);
    free(line->places);
    *line = (struct line){places, margin, margin + count, count + 2 * margin};
}

static void shift(struct line *line, size_t from, size_t to, int by)
{
    memmove(line->places + from + by, line->places + from, (to - from) * sizeof *line->places);
}

void line_insert(struct line *line, struct place place)
{
    if (line->begin == 0 || line->end == line->capacity)
        make_room_at_both_ends(line);

    size_t at = find(line, &place);
    if (at - line->begin < line->end - at)
        shift(line, line->begin--, at--, -1);
    else
        shift(line, at, line->end++, 1);
    line->places[at] = place;
}

void line_remove(struct line *line, struct place place)
{
    size_t at = find(line, &place);

    assert(at < line->end && line->places[at].lane == place.lane);
    if (at - line->begin < line->end - at)
        shift(line, line->begin++, at, 1);
    else
        shift(line, at + 1, line->end--, -1);
}

void line_sort(struct line *line)
{
    if (line_first(line))
        qsort(line_first(line), line->end - line->begin, sizeof *line->places, compare_places);
}
