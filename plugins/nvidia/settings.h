/* The plugin's entry in the config. */
#pragma once

#include "common/settings.h"
#include "facts.h"

#define XIDS 1000

/* One item of `gpus`. */
struct listing {
    unsigned index;
    unsigned minor;
};

struct settings {
    struct roots roots;
    uint64_t probe_timeout_usec;
    struct buffer listings; /* of struct listing; none means every GPU */
    bool is_fatal_xid[XIDS];
};

extern const char *const settings_names[];

/* Takes zeroed settings. Call settings_done if it fails. */
int settings_read(const struct allot_host *host, struct settings *settings, struct allot_error *err);
void settings_done(struct settings *settings);

static inline bool settings_manage_all(const struct settings *settings)
{
    return settings->listings.size == 0;
}

/* These give NULL if there is none. */
const struct listing *settings_listing_at(const struct settings *settings, unsigned index);
const struct listing *settings_listing_of(const struct settings *settings, unsigned minor);
