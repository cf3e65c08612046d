/* Work on a thread of its own, so that a call which never returns stalls nothing else. Zeroed is idle. */
#pragma once

#include <pthread.h>
#include <stdint.h>

struct task {
    bool running;
    pthread_t thread;
};

/* The task must be idle. Whatever `argument` leads to is the thread's until it has been joined. */
int task_start(struct task *task, void *(*work)(void *), void *argument);

/* Whether the task is idle by the deadline, which is on the steady clock. Zero does not wait. */
bool task_join(struct task *task, uint64_t deadline_usec);
