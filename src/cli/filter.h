/* The flags that pick jobs, which ps and cancel share. */
#pragma once

#include "cli/cli.h"

enum {
    FLAG_MINE = 256,
    FLAG_FILTER_NAME,
    FLAG_FILTER_ARRAY,
    FILTER_FLAGS_END
};

#define FILTER_SHORT_FLAGS "u:q:s:"
/* clang-format off */
#define FILTER_FLAGS \
    {"mine", no_argument, NULL, FLAG_MINE}, \
    {"user", required_argument, NULL, 'u'}, \
    {"queue", required_argument, NULL, 'q'}, \
    {"state", required_argument, NULL, 's'}, \
    {"name", required_argument, NULL, FLAG_FILTER_NAME}, \
    {"array", required_argument, NULL, FLAG_FILTER_ARRAY}
/* clang-format on */

#define FILTER_HELP                                                                                          \
    "      --mine             Your own\n"                                                                    \
    "  -u, --user NAME        That user's\n"                                                                 \
    "  -q, --queue NAME       In that queue, or beneath it\n"                                                \
    "  -s, --state STATE,...  In one of those states\n"                                                      \
    "      --name PATTERN     With such a name: 'lr-*'\n"                                                    \
    "      --array ID         That array, and its tasks\n"

struct filter_flags {
    bool is_given, mine;
    const char *user, *queue, *states, *name, *array;
};

void filter_flags_take(struct filter_flags *flags, int flag);
/* The protocol's Filter. Call it when all flags have been read. */
int filter_flags_convert(struct cli *cli, const struct filter_flags *flags, json_t **ret_filter);

/* Each program has its own: one with no name service hands over to one that has, and does not return. */
int cli_find_user(struct cli *cli, const char *name, uint64_t *ret_uid);
