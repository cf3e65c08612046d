/* A new terminal for a foreground job, relayed to and from the caller's. The job cannot use the caller's own:
 * it is in another session, so it would have no /dev/tty and no job control. */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <stddef.h>
#include <termios.h>

#define TERMINAL_SOURCES 2

struct terminal {
    int master_fd; /* -1 when there is no relay */
    int slave_fd;
    int output_fd; /* the caller's terminal */
    struct termios original;
    bool is_raw;
    bool input_ended;
    bool saw_interrupt; /* Ctrl-C was typed */
    char input[4096];   /* read from the caller, and not yet taken by the job's terminal */
    size_t input_size;
};

#define TERMINAL_INIT {.master_fd = -1, .slave_fd = -1}

/* Not in the background, as with `&`, where using the caller's terminal would stop us. */
bool terminal_is_ours(int fd);

/* If input is a terminal and output is not a pipe, replaces those of `stdio` that are terminals, and
 * returns 1. */
int terminal_open(struct terminal *terminal, int stdio[3], struct allot_error *err);
/* Relays the last of the output and restores the caller's terminal. */
void terminal_close(struct terminal *terminal);

/* Before being stopped. The next terminal_prepare takes it again. */
void terminal_restore(struct terminal *terminal);
void terminal_resize(const struct terminal *terminal);

/* Fills in what to poll, and returns the longest time to poll for. */
int terminal_prepare(struct terminal *terminal, struct pollfd sources[TERMINAL_SOURCES]);
void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_SOURCES]);
