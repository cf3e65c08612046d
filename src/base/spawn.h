#pragma once

#include "base/error.h"

#include <stddef.h>
#include <sys/types.h>

#define SPAWN_FIRST_FD 3

/* Starts a program in a new session, with default signals, standard input on /dev/null,
 * both outputs on `output_fd` (-1: /dev/null), `fds` from SPAWN_FIRST_FD on, and no other descriptor. */
int spawn_helper(char *const *argv, char *const *envp, int output_fd, const int *fds, size_t n_fds,
                 pid_t *ret_pid, struct allot_error *err);

/* As a shell would find it. NULL if there is none; else the caller's to free. */
char *find_program(const char *name);

/* Opens /dev/null on any of 0, 1 and 2 that is closed, so that no other file is mistaken for them. */
void fill_standard_fds(void);
