#pragma once

#include <err.h>
#include <sys/wait.h>

/* A command that failed must never count as a fast one. */
static inline void await_success(pid_t pid, const char *name)
{
    int status;

    if (waitpid(pid, &status, 0) < 0)
        err(1, "cannot wait for %s", name);
    if (WIFSIGNALED(status))
        errx(1, "%s was ended by signal %d", name, WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        errx(1, "%s exited with status %d", name, WEXITSTATUS(status));
}
