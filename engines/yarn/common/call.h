/* What a NodeManager asks of its executor. Both ends read it: the executor so that bad input needs no daemon,
 * and the agent because it trusts nothing that the executor has checked. */
#pragma once

#include "base/buffer.h"
#include "common/status.h"

#include <stdint.h>

enum call_kind {
    CALL_OTHER, /* one that allot does not serve */
    CALL_CHECK_SETUP,
    CALL_MODULE,
    CALL_LOCALIZE,
    CALL_LAUNCH,
    CALL_SIGNAL,
    CALL_DELETE,
    CALL_LIST,
};

struct module {
    const char *resource; /* gpu or fpga; NULL for --module-devices */
    uint32_t major;
    /* Strings, each as "c 195:0". */
    struct buffer excluded;
    struct buffer allowed; /* for gpu and fpga, empty means all that are not excluded */
    bool lists_allowed;
};

/* Its texts point into the arguments. */
struct call {
    enum call_kind kind;
    const char *run_as;
    const char *user; /* only names a folder */
    const char *application, *container;
    const char *work_dir, *script, *tokens, *keystore, *truststore, *pid_file;
    struct buffer local_dirs, log_dirs, cgroup_files; /* strings */
    struct buffer paths;                              /* strings: to delete, or the one to list */
    char **command;                                   /* the localizer's */
    uint64_t pid, signal;
    struct module module;
};

/* `argv` starts with the program's name, and may be reordered. */
int call_parse(char **argv, const struct buffer *cfg, struct call *call, struct allot_error *err);
void call_done(struct call *call);

/* modules.c */
int module_parse(int argc, char **argv, const struct buffer *cfg, struct call *call, struct allot_error *err);
bool is_container_id(const char *text);
