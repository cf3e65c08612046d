/* Hosts a bundled plugin, whose /dev, /proc and /sys are in the scratch folder, and which can run nothing. */
#pragma once

#include "base/buffer.h"

#include <allot/plugin.h>

struct fake_host {
    struct allot_host public;
    struct buffer settings; /* of struct setting */
    const char *output;     /* of any program */
};

#define auto_fake_host __attribute__((cleanup(fake_host_done)))

/* `settings` has lines of NAME=VALUE, with semicolons between the values of a list. */
void fake_host_init(struct fake_host *host, const char *settings, const char *output);
void fake_host_done(struct fake_host *host);

/* Opens it, has it discover, and grants all that it found. Returns how many devices are usable. */
size_t plugin_exercise(const char *name, const char *settings, const char *output);
