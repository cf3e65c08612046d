#include "fuzz.h"

#include "base/file.h"
#include "base/scratch.h"

#include <fcntl.h>
#include <libgen.h>

static char *folder;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (const struct parser *parser = parsers; size > 0 && parser->letter; parser++)
        if (parser->letter == (char)data[0]) {
            /* With no room to spare, so that reading past its end is caught. */
            auto_free char *text = must_calloc(size, 1);

            memcpy(text, data + 1, size - 1);
            parser->read(text, size - 1);
            return 0;
        }
    return -1;
}

bool check_result(int result, const struct allot_error *err)
{
    assert(result >= 0 || err->message[0]);
    return result >= 0;
}

static void remove_folder(void)
{
    scratch_remove(&folder);
}

const char *scratch_folder(void)
{
    if (!folder) {
        int r = scratch_create(&folder, &(struct allot_error){});
        assert(r == 0);
        atexit(remove_folder);
    }
    return folder;
}

char *scratch_file(const char *name, const void *data, size_t size)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    char *path = must_format("%s/%s", scratch_folder(), name);
    auto_close int fd = open(path, flags, 0600);

    if (fd < 0) {
        auto_free char *copy = must(strdup(path));

        make_directories(dirname(copy), 0700);
        fd = open(path, flags, 0600);
    }
    int r = fd_write_all(fd, data, size);
    assert(fd >= 0 && r == 0);
    return path;
}

void scratch_write(const char *name, const char *text)
{
    free(scratch_file(name, text, strlen(text)));
}

void split_lines(const char *text, struct buffer *lines)
{
    auto_free char *copy = must(strdup(text));

    for (char *rest = copy; rest;)
        strings_add(lines, strsep(&rest, "\n"));
}
