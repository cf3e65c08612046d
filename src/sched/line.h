/* A queue's lanes, in the order that they are tried. It is an array that holds its own keys, since a long
 * queue is out of the cache whenever a job comes or goes. Changes near either end are quick however long it
 * is. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct place {
    /* The order goes by these three in turn. */
    int priority;
    const double *fair_key; /* call line_sort if the keys change places */
    uint64_t first_rank;

    struct lane *lane;
};

struct line {
    struct place *places;
    size_t begin, end, capacity;
};

#define LINE_FOREACH(item, line)                                                                             \
    for (struct place *item = line_first(line); item && item < (line)->places + (line)->end; item++)

static inline struct place *line_first(const struct line *line)
{
    return line->begin < line->end ? &line->places[line->begin] : NULL;
}

void line_insert(struct line *line, struct place place);
void line_remove(struct line *line, struct place place);
void line_sort(struct line *line);
