/* Cards as aocl knows them, and YARN's way of listing them: "acl0/243:0,acl1/243:1". */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>

#define CARDS_MAX 1024

struct card {
    char alias[64];
    uint32_t major; /* 0: unknown */
    uint32_t minor;

    /* Only `aocl diagnose` tells the rest. Empty means unknown. */
    char physical_name[64];
    char model[128];
    char address[24];
    char fault[256];
};

/* Appends to a vector of struct card. Commas or white space part them. */
int cards_parse(const char *text, struct buffer *cards, struct allot_error *err);

/* Appends numbers, parted in the same way, to a vector of uint32_t. */
int minors_parse(const char *text, struct buffer *minors, struct allot_error *err);
