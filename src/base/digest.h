/* A quick hash, to notice that something has changed. Start from any number. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t digest(uint64_t so_far, const void *data, size_t size)
{
    for (const unsigned char *byte = data; size > 0; size--)
        so_far = (so_far ^ *byte++) * UINT64_C(0x100000001b3);
    return so_far;
}

/* NULL counts as empty. */
static inline uint64_t digest_text(uint64_t so_far, const char *text)
{
    return digest(so_far, text ?: "", strlen(text ?: "") + 1);
}
