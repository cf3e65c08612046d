#include "task.h"

#include "base/clock.h"

#include <assert.h>

int task_start(struct task *task, void *(*work)(void *), void *argument)
{
    assert(!task->running);

    int error = pthread_create(&task->thread, NULL, work, argument);
    task->running = error == 0;
    return -error;
}

bool task_join(struct task *task, uint64_t deadline_usec)
{
    struct timespec deadline = {(time_t)(deadline_usec / USEC_PER_SEC),
                                (long)(deadline_usec % USEC_PER_SEC * 1000)};

    if (task->running)
        task->running = pthread_clockjoin_np(task->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0;
    return !task->running;
}
