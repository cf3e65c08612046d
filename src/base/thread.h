#pragma once

#include "base/clock.h"

#include <pthread.h>

/* Joins it if so. */
static inline bool thread_ends_within(pthread_t thread, uint64_t patience_usec)
{
    uint64_t usec = steady_usec() + patience_usec;
    struct timespec deadline = {(time_t)(usec / USEC_PER_SEC), (long)(usec % USEC_PER_SEC * 1000)};

    return pthread_clockjoin_np(thread, nullptr, CLOCK_MONOTONIC, &deadline) == 0;
}
