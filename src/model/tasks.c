#include "model/tasks.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"

#include <inttypes.h>

#define SPACES " \t\r\n"

static uint64_t range_size(const struct task_range *range)
{
    return (range->last - range->first) / range->step + 1;
}

uint64_t tasks_count(const struct buffer *ranges)
{
    uint64_t count = 0;

    VECTOR_FOREACH(const struct task_range, range, ranges)
        count += range_size(range);
    return count;
}

bool tasks_contain(const struct buffer *ranges, uint64_t id)
{
    VECTOR_FOREACH(const struct task_range, range, ranges)
        if (id >= range->first && id <= range->last && (id - range->first) % range->step == 0)
            return true;
    return false;
}

static int parse_range(char *text, struct buffer *ranges, struct allot_error *err)
{
    char *last = strsep(&text, ":"), *first = strsep(&last, "-");
    struct task_range range = {.step = 1};

    if (parse_count(first, &range.first, err) < 0 || parse_count(last ?: first, &range.last, err) < 0 ||
        (text && parse_count(text, &range.step, err) < 0))
        return error_say(err, EINVAL, "write ids and ranges, as in 1-100, 0-90:10,95 or 1-1000%%8");
    if (range.last < range.first || range.step == 0)
        return error_say(err, EINVAL, "the range from %" PRIu64 " to %" PRIu64 "%s is empty", range.first,
                         range.last, range.step ? "" : " in steps of 0");
    if (range_size(&range) > TASKS_MAX)
        return error_say(err, EINVAL, "more tasks than the limit of %d", TASKS_MAX);

    range.last = range.first + (range_size(&range) - 1) * range.step;
    buffer_append(ranges, &range, sizeof range);
    return 0;
}

static int compare_ranges(const void *a, const void *b)
{
    const struct task_range *left = a, *right = b;

    return (left->first > right->first) - (left->first < right->first);
}

int tasks_parse(const char *text, struct buffer *ranges, uint64_t *ret_most_at_once, struct allot_error *err)
{
    auto_free char *copy = must(strdup(text));
    char *limit = copy, *rest = strsep(&limit, "%");
    uint64_t most_at_once = 0;

    if (limit && (parse_count(limit, &most_at_once, err) < 0 || most_at_once == 0))
        return error_say(err, EINVAL, "after %% comes how many tasks may run at once, from 1");
    while (rest) {
        char *item = trim(strsep(&rest, ","), SPACES);
        int r = *item ? parse_range(item, ranges, err) : 0;
        if (r < 0)
            return r;
    }

    struct task_range *sorted = (void *)ranges->data;
    size_t count = ranges->size / sizeof *sorted;
    if (count > 0)
        qsort(sorted, count, sizeof *sorted, compare_ranges);
    for (size_t i = 1; i < count; i++)
        if (sorted[i].first <= sorted[i - 1].last)
            return error_say(err, EINVAL, "two ranges overlap at %" PRIu64, sorted[i].first);
    if (tasks_count(ranges) > TASKS_MAX)
        return error_say(err, EINVAL, "more tasks than the limit of %d", TASKS_MAX);
    *ret_most_at_once = most_at_once;
    return 0;
}

void tasks_append(struct buffer *ranges, uint64_t id)
{
    struct task_range *last =
        ranges->size ? (struct task_range *)(void *)(ranges->data + ranges->size) - 1 : NULL;

    if (last && last->first == last->last)
        last->step = id - last->last;
    if (last && last->last + last->step == id)
        last->last = id;
    else
        buffer_append(ranges, &(struct task_range){id, id, 1}, sizeof *last);
}

uint64_t tasks_id_at(const struct buffer *ranges, struct task_cursor *cursor, uint64_t position)
{
    const struct task_range *all = (const void *)ranges->data;

    while (position >= cursor->passed + range_size(&all[cursor->range]))
        cursor->passed += range_size(&all[cursor->range++]);
    return all[cursor->range].first + (position - cursor->passed) * all[cursor->range].step;
}
