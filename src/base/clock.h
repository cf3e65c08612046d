#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_NEVER UINT64_MAX

/* Ten years: far from overflow in any sum of a date and a duration. */
#define DURATION_MAX_USEC (USEC_PER_SEC * 86400 * 3650)

static inline uint64_t clock_usec(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * USEC_PER_SEC + (uint64_t)now.tv_nsec / 1000;
}

/* For dates that are shown or stored. */
static inline uint64_t date_usec(void)
{
    return clock_usec(CLOCK_REALTIME);
}

/* For deadlines, which setting the date must not move. */
static inline uint64_t steady_usec(void)
{
    return clock_usec(CLOCK_MONOTONIC);
}

static inline uint64_t usec_between(uint64_t earlier, uint64_t later)
{
    return later > earlier ? later - earlier : 0;
}

/* A steady deadline as poll(2) takes it, rounded up. */
static inline int poll_timeout(uint64_t deadline_usec)
{
    if (deadline_usec == USEC_NEVER)
        return -1;

    uint64_t msec = (usec_between(steady_usec(), deadline_usec) + USEC_PER_MSEC - 1) / USEC_PER_MSEC;
    return msec > INT_MAX ? INT_MAX : (int)msec;
}
