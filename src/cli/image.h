/* --image: makes a job's command into one that runs it in a container. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define IMAGE_HELP                                                                                           \
    "      --image IMAGE        Run it in a container, which has its devices and the current directory\n"    \
    "      --engine NAME        podman or docker; by default $ALLOT_ENGINE, or the first that is "           \
    "installed\n"                                                                                            \
    "      --engine-option OPTION  One word for the engine's 'run': --engine-option=--volume=/data:/data\n"

struct image_flags {
    const char *name;
    const char *engine;
    struct buffer options; /* strings */
    struct buffer words;   /* likewise: the new command */
    char **argv;
};

/* With no image, the command stays as it is. The new one lasts as long as the flags. */
int image_wrap_command(struct image_flags *image, char *const **argv, struct allot_error *err);
void image_flags_done(struct image_flags *image);
