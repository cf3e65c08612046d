/* The ids of an array's tasks, as ascending ranges that do not overlap. */
#pragma once

#include "model/job.h"

#define TASKS_MAX 10000000

/* "1-1000", "0-90:10,95" or "1-1000%8". The part after '%' may stand alone, and then gives no ranges. */
int tasks_parse(const char *text, struct buffer *ranges, uint64_t *ret_most_at_once, struct allot_error *err);
uint64_t tasks_count(const struct buffer *ranges);
bool tasks_contain(const struct buffer *ranges, uint64_t id);
/* Adds an id that is above all the others. */
void tasks_append(struct buffer *ranges, uint64_t id);

/* For going through them in order. Zeroed is the start. */
struct task_cursor {
    size_t range;
    uint64_t passed; /* tasks in the ranges before that */
};

/* The id of the task at a position, which is never before the last that this cursor was asked for. */
uint64_t tasks_id_at(const struct buffer *ranges, struct task_cursor *cursor, uint64_t position);
