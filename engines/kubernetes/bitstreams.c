#include "bitstreams.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "names.h"
#include "pool.h"

#include <sys/stat.h>

#define BITSTREAMS_MAX 64

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void add_file(struct node *node, const char *file, struct buffer *problems)
{
    const char *suffix = strrchr(file, '.') ?: strchr(file, '\0');
    auto_free char *name = must_format(BITSTREAM_DOMAIN "%.*s", (int)(suffix - file), file);
    auto_free char *path = must_format("%s/%s", node->bitstream_directory, file);
    struct allot_error err;
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;

    int r = names_check(name, &err);
    if (r == 0 && pairs_find(&node->bitstreams, name))
        r = error_say(&err, EEXIST, "%s has the same name", pairs_find(&node->bitstreams, name));
    if (r == 0 && strings_count(&node->bitstreams) / 2 == BITSTREAMS_MAX)
        r = error_say(&err, E2BIG, "the limit is %d bitstreams", BITSTREAMS_MAX);
    if (r < 0) {
        buffer_printf(problems, "%s%s is not offered: %s", problems->size ? "; " : "", path, err.message);
        return;
    }
    strings_add(&node->bitstreams, name);
    strings_add(&node->bitstreams, file);
}

void bitstreams_scan(struct node *node)
{
    auto_buffer struct buffer problems = {};
    auto_free struct dirent **entries = nullptr;

    int count = scandir(node->bitstream_directory, &entries, is_visible, alphasort);
    if (count < 0 && errno != ENOENT)
        buffer_printf(&problems, "cannot read %s: %m", node->bitstream_directory);
    buffer_clear(&node->bitstreams);
    for (int i = 0; i < count; i++) {
        add_file(node, entries[i]->d_name, &problems);
        free(entries[i]);
    }
    if (text_assign(&node->bitstreams_problem, problems.data) && problems.data)
        log_line("%s", problems.data);
}

void bitstreams_list_tickets(const struct node *node, const char *resource_name, struct buffer *ids)
{
    size_t count = 0;

    POOL_FOREACH(device, node)
        if (device->takes_bitstreams && pairs_find(&node->bitstreams, resource_name))
            buffer_printf(ids, "ticket%zu%c", count++, '\0');
}

char *bitstreams_path(const struct node *node, const char *resource_name)
{
    const char *file = pairs_find(&node->bitstreams, resource_name);

    return file ? must_format("%s/%s", node->bitstream_directory, file) : nullptr;
}
