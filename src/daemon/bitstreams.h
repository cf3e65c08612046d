/* Allot's own copies of bitstreams, and which of them live jobs still need. allot-intake makes and removes
 * them. */
#pragma once

#include "daemon/daemon.h"
#include "model/bitstream.h"
#include "protocol/json.h"

struct bitstream_use {
    char sha256[SHA256_DIGITS + 1];
    size_t n_jobs;
    bool is_doubted; /* a job has failed for it, and no card has taken it since */
    UT_hash_handle hh;
};

/* Both do nothing for an empty one. */
void bitstreams_hold(struct daemon *daemon, const struct buffer *bitstream);
void bitstreams_let_go(struct daemon *daemon, const struct buffer *bitstream);

struct bitstream_use *bitstreams_find(const struct daemon *daemon, const struct buffer *bitstream);
json_t *bitstreams_in_use(const struct daemon *daemon);
/* With an empty hash, the folder. The caller's to free. */
char *bitstreams_path(const struct daemon *daemon, const char *sha256);
