/*
 * An array waits in its queue as one job would. Each time that it could start, it makes a task to start in
 * its place, and waits on. It ends when its last task has.
 */
#pragma once

#include "daemon/daemon.h"

/* Whether it has tasks left that it may make now. */
bool arrays_can_make_task(const struct live_job *array);
/* A new job that is waiting in the array's place, or NULL if the array's record cannot be read. */
struct live_job *arrays_make_task(struct live_job *array);

/* For any job, as it ends. */
void arrays_on_end(const struct live_job *live);
/* For one that has tasks running. They run on, and it is cancelled when the last has ended. */
void arrays_stop_making(struct live_job *array, const char *reason);
void arrays_cancel(struct live_job *array, uint64_t grace_usec, const char *reason);
void arrays_forget(struct live_job *live);

static inline uint64_t arrays_running(const struct job *array)
{
    return array->tasks.made - array->tasks.done - array->tasks.failed;
}
