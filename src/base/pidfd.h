/* glibc wraps these only from 2.36. */
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

static inline int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* While it does, even as a zombie, its pid is no other's. */
static inline bool process_exists(int pidfd)
{
    return syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0;
}

static inline void process_signal(int pidfd, int number)
{
    syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0);
}
