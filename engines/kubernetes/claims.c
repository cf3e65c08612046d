#include "claims.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "bitstreams.h"

void claims_update(struct buffer *claims, const json_t *reply)
{
    struct buffer fresh = {};
    const json_t *view;
    size_t i;

    json_array_foreach(json_object_get(reply, "claims"), i, view) {
        /* One that is new to us may have been used by our predecessor a moment ago. */
        struct claim claim = {json_number_at(view, "id"), json_dup_bytes(json_object_get(view, "name")),
                              json_dup_bytes(json_object_get(view, "bitstream")),
                              json_dup_bytes(json_object_get(view, "waits_for")), .used_usec = steady_usec()};

        json_to_strings(json_object_get(view, "devices"), &claim.ids);
        VECTOR_FOREACH(const struct claim, known, claims)
            if (known->id == claim.id) {
                claim.used_usec = known->used_usec;
                claim.is_outdated = known->is_outdated;
            }
        buffer_append(&fresh, &claim, sizeof claim);
    }
    VECTOR_FOREACH(struct claim, claim, claims) {
        free(claim->name);
        free(claim->bitstream);
        free(claim->waits_for);
        buffer_clear(&claim->ids);
    }
    buffer_clear(claims);
    *claims = fresh;
}

bool ids_overlap(const struct buffer *a, const struct buffer *b)
{
    STRINGS_FOREACH(id, a)
        if (strings_contain(b, id))
            return true;
    return false;
}

struct claim *claims_overlapping(const struct buffer *claims, const struct buffer *ids)
{
    VECTOR_FOREACH(struct claim, claim, claims)
        if (ids_overlap(&claim->ids, ids))
            return claim;
    return nullptr;
}

bool claim_serves(const struct claim *claim, const struct container *container)
{
    const char *bitstream = container->tickets.size ? container->tickets.data + strlen(BITSTREAM_DOMAIN) : "";

    STRINGS_FOREACH(id, &container->ids)
        if (!strings_contain(&claim->ids, id))
            return false;
    return !claim->is_outdated && claim->ids.size == container->ids.size &&
           strcmp(claim->name, container->name) == 0 && strcmp(claim->bitstream ?: "", bitstream) == 0;
}
