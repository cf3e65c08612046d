/* allotd's claims for this pool, with what the plugin has learnt of each. */
#pragma once

#include "pods.h"

/* What a claim is called when the kubelet does not say whose the devices are. */
#define UNLISTED_NAME "an init container"

struct claim {
    uint64_t id;
    char *name;
    char *bitstream;    /* its name, or NULL */
    char *waits_for;    /* NULL once it holds its devices */
    struct buffer ids;  /* strings */
    uint64_t used_usec; /* steady: when a container may last have been let start on it */
    bool is_outdated;   /* the kubelet has given one of its devices out anew */
};

/* Replaces a buffer of struct claim with those in a reply to ListClaims. */
void claims_update(struct buffer *claims, const json_t *reply);
/* The first that has any of these devices, or NULL. */
struct claim *claims_overlapping(const struct buffer *claims, const struct buffer *ids);
/* Whether it is just what the container needs. */
bool claim_serves(const struct claim *claim, const struct container *container);

bool ids_overlap(const struct buffer *a, const struct buffer *b);
