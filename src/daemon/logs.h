/* The files that hold background jobs' output, each named by its job's id. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct logs {
    char *path;
    int fd;
    unsigned n_spares;
};

int logs_open(struct logs *logs, const char *state_directory, struct allot_error *err);
void logs_close(struct logs *logs);

/* These return a descriptor or a negative errno. Creating replaces any log that a start never saved has left,
 * but a rerun adds to its own. */
int logs_create(struct logs *logs, uint64_t id, uid_t uid, gid_t gid, bool is_rerun);
int logs_read(const struct logs *logs, uint64_t id);
/* In allot's name, if the job has a log. */
void logs_append_line(const struct logs *logs, uint64_t id, const char *text);
void logs_remove(const struct logs *logs, uint64_t id);
