/* A user's bitstream file. All that touches it is done in a child process that has only that user's rights.
 */
#pragma once

#include "base/error.h"
#include "model/bitstream.h"
#include "protocol/json.h"

#define BITSTREAM_MAX_BYTES ((uint64_t)4 << 30)

struct source_facts {
    char name[128];
    char identity[160]; /* the same only for as long as the file is unchanged; fit for a file's name */
    uint64_t size;
    char sha256[SHA256_DIGITS + 1]; /* of what was copied */
};

/* Finds the file that the request names. Unless `copy_fd` is -1, also copies and hashes it, if it still has
 * the identity in `facts`. */
int source_read(const json_t *request, int copy_fd, struct source_facts *facts, struct allot_error *err);
