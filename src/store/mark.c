#include "store/mark.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>

static constexpr size_t MARK_BYTES = sizeof "18446744073709551615";

int mark_read(const char *path, uint64_t *ret_commits)
{
    auto_buffer struct buffer text = {};
    int r = file_read(AT_FDCWD, path, MARK_BYTES, &text);

    *ret_commits = r == 0 ? strtoull(buffer_text(&text), nullptr, 10) : 0;
    return r == -ENOENT ? r : 0;
}

int mark_open(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    /* Its block is taken now, while there may be room. */
    if (fd >= 0 && lseek(fd, 0, SEEK_END) == 0)
        mark_set(fd, 0);
    return fd;
}

void mark_set(int fd, uint64_t commits)
{
    char text[MARK_BYTES + 1];

    snprintf(text, sizeof text, "%020" PRIu64 "\n", commits);
    [[maybe_unused]] ssize_t written = pwrite(fd, text, MARK_BYTES, 0);
}

void mark_set_closed(int fd)
{
    mark_set(fd, 0);
    fdatasync(fd);
}
