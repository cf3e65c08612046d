#include "base/alloc.h"
#include "base/cleanup.h"
#include "command/command.h"
#include "placement/placement.h"

#include <inttypes.h>

enum readiness {
    READY,
    SOON, /* YARN has it free, but its last holder is still leaving */
    OUT_OF_SERVICE,
};

static const char *pair_of(const struct yarn_device *device)
{
    return device->number.text + strlen("c ");
}

void plugin_print_devices(const struct yarn_devices *devices, const char *resource)
{
    POOL_FOREACH(device, devices, resource)
        printf("%s %s\n", pair_of(device),
               json_string_value(json_array_get(json_object_get(device->view, "nodes"), 0)) ?: "");
}

static enum readiness readiness_of(const struct yarn_device *device)
{
    const char *state = json_text_at(device->view, "state");

    if (strcmp(state, "free") == 0)
        return READY;
    return strcmp(state, "busy") == 0 || strcmp(state, "releasing") == 0 ? SOON : OUT_OF_SERVICE;
}

/* YARN counts every device as usable, so when too few are ready the less ready make up the number. Returns
 * how many are left to choose. */
static size_t cast_roles(const struct yarn_device *field, size_t n, size_t count, uint8_t *roles)
{
    size_t of_each[OUT_OF_SERVICE + 1] = {0};
    enum readiness worst = READY;

    for (size_t i = 0; i < n; i++)
        of_each[readiness_of(&field[i])]++;
    for (; worst < OUT_OF_SERVICE && of_each[worst] < count; worst++)
        count -= of_each[worst];
    for (size_t i = 0; i < n; i++)
        roles[i] = readiness_of(&field[i]) < worst    ? PLACEMENT_REQUIRED
                   : readiness_of(&field[i]) == worst ? PLACEMENT_CANDIDATE
                                                      : PLACEMENT_BYSTANDER;
    return count;
}

int plugin_print_choice(const struct yarn_devices *devices, const char *resource, const char *count,
                        char *const *available, bool spread, struct allot_error *err)
{
    auto_buffer struct buffer offered = {0}, found = {0};
    uint64_t wanted;

    for (; *available; available++)
        strings_add(&offered, *available);
    POOL_FOREACH(device, devices, resource)
        if (strings_contain(&offered, pair_of(device)))
            buffer_append(&found, device, sizeof *device);

    const struct yarn_device *field = (const void *)found.data;
    size_t n = found.size / sizeof *field;
    int r = parse_count(count, &wanted, err);
    if (r < 0 || wanted == 0)
        return r;
    if (wanted > n)
        return error_say(err, ERANGE,
                         "%" PRIu64 " %s are wanted, but %zu of those offered are in pool " YARN_POOL, wanted,
                         resource, n);

    auto_free uint16_t *scores = must_calloc(n * n, sizeof *scores);
    auto_free uint8_t *roles = must_calloc(n, sizeof *roles);
    auto_free bool *chosen = must_calloc(n, sizeof *chosen);
    for (size_t i = 0; i < n * n; i++)
        scores[i] = (uint16_t)json_number_at(json_object_get(field[i / n].view, "links"), field[i % n].id);
    placement_choose(&(struct placement){n, scores, roles, cast_roles(field, n, wanted, roles), spread},
                     chosen);
    for (size_t i = 0; i < n; i++)
        if (chosen[i] || roles[i] == PLACEMENT_REQUIRED)
            puts(pair_of(&field[i]));
    return 0;
}
