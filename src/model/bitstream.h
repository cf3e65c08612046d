/* A bitstream as a job names it and a card holds it: a list of these three strings, or an empty one for none.
 */
#pragma once

#include "base/buffer.h"

#define SHA256_DIGITS 64

static inline void bitstream_set(struct buffer *bitstream, const char *sha256, const char *name,
                                 const char *image)
{
    buffer_clear(bitstream);
    strings_add(bitstream, sha256);
    strings_add(bitstream, name);
    strings_add(bitstream, image);
}

/* All that identifies it. */
static inline const char *bitstream_sha256(const struct buffer *bitstream)
{
    return bitstream->data;
}

/* Its file's name without the suffix, which YARN calls the IP id. */
static inline const char *bitstream_name(const struct buffer *bitstream)
{
    return bitstream->data + strlen(bitstream->data) + 1;
}

/* What a card that holds it reads back, such as a UUID. Empty if that is not known. */
static inline const char *bitstream_image(const struct buffer *bitstream)
{
    return bitstream_name(bitstream) + strlen(bitstream_name(bitstream)) + 1;
}

static inline bool bitstream_is_same(const struct buffer *a, const struct buffer *b)
{
    return a->size > 0 && b->size > 0 && strcmp(bitstream_sha256(a), bitstream_sha256(b)) == 0;
}
