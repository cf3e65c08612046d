/* Every program here reports a span the same way: a line with its start and end, in nanoseconds on the
 * monotonic clock, which all processes share. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define SPAN_FORMAT "%" PRIu64 " %" PRIu64 "\n"

static inline uint64_t now_nsec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void print_span_since(uint64_t start_nsec)
{
    printf(SPAN_FORMAT, start_nsec, now_nsec());
}
