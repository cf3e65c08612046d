/* The output of `nvidia-smi topo -m`, as it is saved or pasted. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>

struct matrix_gpu {
    const char *cpus, *numa; /* NULL where the file does not say */
};

/* Zeroed means empty. */
struct matrix {
    size_t n_gpus;
    struct matrix_gpu *gpus;
    uint16_t *scores;   /* n_gpus rows of n_gpus */
    struct buffer text; /* what the strings point into */
};

/* The file must have exactly `n_gpus`. Call matrix_done even after a failure. */
int matrix_read(const char *path, size_t n_gpus, struct matrix *matrix, struct allot_error *err);
void matrix_done(struct matrix *matrix);
