#include "daemon/bitstreams.h"

#include "base/alloc.h"

struct bitstream_use *bitstreams_find(const struct daemon *daemon, const struct buffer *bitstream)
{
    struct bitstream_use *use = NULL;

    if (bitstream->size > 0)
        HASH_FIND_STR(daemon->bitstreams, bitstream_sha256(bitstream), use);
    return use;
}

void bitstreams_hold(struct daemon *daemon, const struct buffer *bitstream)
{
    struct bitstream_use *use = bitstreams_find(daemon, bitstream);

    if (!use && bitstream->size > 0) {
        use = must_calloc(1, sizeof *use);
        strncpy(use->sha256, bitstream_sha256(bitstream), SHA256_DIGITS);
        HASH_ADD_STR(daemon->bitstreams, sha256, use);
    }
    if (use)
        use->n_jobs++;
}

void bitstreams_let_go(struct daemon *daemon, const struct buffer *bitstream)
{
    struct bitstream_use *use = bitstreams_find(daemon, bitstream);

    if (use && --use->n_jobs == 0) {
        HASH_DEL(daemon->bitstreams, use);
        free(use);
    }
}

json_t *bitstreams_in_use(const struct daemon *daemon)
{
    json_t *set = json_object();

    for (const struct bitstream_use *use = daemon->bitstreams; use; use = use->hh.next)
        json_object_set_new(set, use->sha256, json_true());
    return set;
}

char *bitstreams_path(const struct daemon *daemon, const char *sha256)
{
    return must_format("%s/bitstreams/%s", daemon->state_directory, sha256);
}
