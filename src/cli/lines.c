#include "cli/lines.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/trim.h"
#include "protocol/stream.h"

#include <fcntl.h>

/* The kernel's limit on one argument. */
#define LINE_MAX_BYTES (128 * 1024 - 1)
/* In the request each line has two quotes and a comma, and the environment needs room too. */
#define BYTES_AROUND_LINE 3
#define LINES_MAX_BYTES (REQUEST_MAX_BYTES - (size_t)64 * 1024)

static int too_large(const char *name, struct allot_error *err)
{
    return error_say(err, EFBIG,
                     "%s is too large: a request holds %zu MiB; split it, or use --array and let each task "
                     "read line $ALLOT_TASK_ID",
                     name, REQUEST_MAX_BYTES >> 20);
}

int lines_read(const char *path, struct buffer *lines, struct allot_error *err)
{
    auto_buffer struct buffer content = {0};
    bool is_input = strcmp(path, "-") == 0;
    const char *name = is_input ? "the input" : path;
    size_t request_bytes = 0, count = 0;

    int r = is_input ? fd_read_all(STDIN_FILENO, REQUEST_MAX_BYTES, &content)
                     : file_read(AT_FDCWD, path, REQUEST_MAX_BYTES, &content);
    if (r < 0)
        return r == -EFBIG ? too_large(name, err) : error_set(err, r, "cannot read %s", name);
    if (strlen(buffer_text(&content)) != content.size)
        return error_say(err, EINVAL, "%s has NUL bytes; if it is UTF-16, save it as UTF-8", name);

    for (char *rest = content.data; rest;) {
        char *line = strsep(&rest, "\r\n");

        /* On any line, since files get joined. */
        line += byte_order_mark_length(line);
        if (!*(line = trim(line, " \t")))
            continue;
        count++;
        if (strlen(line) > LINE_MAX_BYTES)
            return error_say(err, E2BIG, "the line of task %zu in %s is over the limit of 128 KiB", count,
                             name);
        if ((request_bytes += strlen(line) + BYTES_AROUND_LINE) > LINES_MAX_BYTES)
            return too_large(name, err);
        strings_add(lines, line);
    }
    return count > 0 ? 0 : error_say(err, EINVAL, "%s has no lines to make tasks of", name);
}
