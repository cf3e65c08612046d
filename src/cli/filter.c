#include "cli/filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "cli/ids.h"

#include <ctype.h>
#include <inttypes.h>

void filter_flags_take(struct filter_flags *flags, int flag)
{
    flags->is_given = true;
    if (flag == FLAG_MINE)
        flags->mine = true;
    else if (flag == 'u')
        flags->user = optarg;
    else if (flag == 'q')
        flags->queue = optarg;
    else if (flag == 's')
        flags->states = optarg;
    else if (flag == FLAG_FILTER_NAME)
        flags->name = optarg;
    else
        flags->array = optarg;
}

/* An empty item is passed on to be refused, since an unset shell variable must not widen a cancel. */
static json_t *list_states(const char *text)
{
    auto_free char *copy = must(strdup(text));
    json_t *states = json_array();

    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    for (char *rest = copy; rest;)
        json_array_append_new(states, json_bytes(trim(strsep(&rest, ","), " ")));
    return states;
}

static int read_array_id(struct cli *cli, const char *text, uint64_t *ret_id)
{
    auto_json json_t *job = NULL;

    if (parse_count(text, ret_id, &cli->err) < 0)
        return error_say(&cli->err, EINVAL, "--array: '%s' is not a job id", text);

    int r = job_fetch(cli, *ret_id, &job);
    if (r == 0 && !json_object_get(job, "tasks"))
        return error_say(&cli->err, EINVAL, "job %" PRIu64 " is not an array", *ret_id);
    return r;
}

int filter_flags_convert(struct cli *cli, const struct filter_flags *flags, json_t **ret_filter)
{
    uint64_t uid = geteuid(), array_id = 0;
    int r = 0;

    if (flags->mine && flags->user)
        return error_say(&cli->err, EINVAL, "give --mine or --user, not both");
    if (flags->user && parse_count(flags->user, &uid, &cli->err) < 0)
        r = cli_find_user(cli, flags->user, &uid);
    if (r == 0 && flags->array)
        r = read_array_id(cli, flags->array, &array_id);
    if (r < 0)
        return r;

    *ret_filter = must(json_pack("{s:o*, s:o*, s:o*, s:o*, s:o*}", "uid",
                                 flags->mine || flags->user ? json_integer((json_int_t)uid) : NULL, "queue",
                                 json_bytes(flags->queue), "name", json_bytes(flags->name), "states",
                                 flags->states ? list_states(flags->states) : NULL, "array",
                                 array_id ? json_integer((json_int_t)array_id) : NULL));
    return 0;
}
