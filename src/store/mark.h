/*
 * A file beside the store, which says that there is one and how many commits it has had. SQLite cannot tell a
 * log that has been lost or damaged from one that a crash cut short, and would quietly go back to an earlier
 * state, in which jobs that have since run are still waiting.
 *
 * It is written after each commit and needs no sync, since a mark that lags only asks for less. A store that
 * was closed has no log to lose, and its mark is 0.
 */
#pragma once

#include <stdint.h>

#define MARK_FILE "allot.mark"

/* -ENOENT if there is none. One that makes no sense counts as 0. */
int mark_read(const char *path, uint64_t *ret_commits);
/* Makes it if need be. Failures here and below are ignored: the store must work on a full disk. */
int mark_open(const char *path);
void mark_set(int fd, uint64_t commits);
void mark_set_closed(int fd);
