#include "daemon/logs.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#include <fcntl.h>
#include <inttypes.h>

/* Files are made in batches and renamed as needed. On ext4 with no journal, the first inode allocated after
 * each sync of the store costs a scan of its whole group, which can take as long as all the rest of a job. */
#define SPARES 32
#define SPARE_PREFIX ".spare-"

static struct short_text file_name(const char *prefix, uint64_t number)
{
    struct short_text name;

    snprintf(name.text, sizeof name.text, "%s%" PRIu64, prefix, number);
    return name;
}

static int open_file(const struct logs *logs, struct short_text name, int flags)
{
    /* A log's owner can take out a file lease on it, and a blocking open would wait for them. */
    int fd = openat(logs->fd, name.text, flags | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EWOULDBLOCK ? -ETXTBSY : -errno;

    fcntl(fd, F_SETFL, flags & O_APPEND);
    return fd;
}

static int open_spare(const struct logs *logs, unsigned number)
{
    return open_file(logs, file_name(SPARE_PREFIX, number), O_WRONLY | O_CREAT | O_APPEND);
}

int logs_create(struct logs *logs, uint64_t id, uid_t uid, gid_t gid, bool is_rerun)
{
    int earlier_fd = is_rerun ? open_file(logs, file_name("", id), O_WRONLY | O_APPEND) : -ENOENT;
    if (earlier_fd != -ENOENT && earlier_fd != -ETXTBSY)
        return earlier_fd;

    if (logs->n_spares == 0) {
        logs->n_spares = SPARES;
        for (unsigned i = 0; i < SPARES; i++) {
            /* After a power cut, one left from before may be some job's log under its old name. */
            unlinkat(logs->fd, file_name(SPARE_PREFIX, i).text, 0);
            close_fd(&(int){open_spare(logs, i)});
        }
    }

    unsigned spare = --logs->n_spares;
    auto_close int fd = open_spare(logs, spare);
    if (fd < 0)
        return fd;
    if (renameat(logs->fd, file_name(SPARE_PREFIX, spare).text, logs->fd, file_name("", id).text) < 0)
        return -errno;
    /* The submitter owns it, or the job could not reopen it as /dev/stdout. One user's quota is no shortage
     * of the machine's, and must not pause everyone's jobs. */
    if (uid != geteuid() && fchown(fd, uid, gid) < 0)
        return errno == EDQUOT ? -EFBIG : -errno;
    return take_fd(&fd);
}

int logs_read(const struct logs *logs, uint64_t id)
{
    return open_file(logs, file_name("", id), O_RDONLY);
}

void logs_append_line(const struct logs *logs, uint64_t id, const char *text)
{
    auto_close int fd = open_file(logs, file_name("", id), O_WRONLY | O_APPEND);
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, text);
    if (fd >= 0)
        dprintf(fd, "allot: %s\n", buffer_text(&printable));
}

void logs_remove(const struct logs *logs, uint64_t id)
{
    unlinkat(logs->fd, file_name("", id).text, 0);
}

int logs_open(struct logs *logs, const char *state_directory, struct allot_error *err)
{
    logs->path = must_format("%s/logs", state_directory);

    int r = make_directories(logs->path, 0711);
    if (r < 0 || (logs->fd = open(logs->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set(err, r < 0 ? r : errno, "cannot create %s", logs->path);
    return 0;
}

void logs_close(struct logs *logs)
{
    close_fd(&logs->fd);
    free(logs->path);
}
