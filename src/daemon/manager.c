#include "daemon/manager.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

void manager_detect_journal()
{
    struct stat status;

    /* The variable is inherited, so it counts only if it names this very stream. */
    if (fstat(STDERR_FILENO, &status) < 0)
        return;
    auto_free char *stream = must_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    if (strcmp(getenv("JOURNAL_STREAM") ?: "", stream) == 0)
        log_use_journal();
}

int manager_take_socket(const char *path, struct allot_error *err)
{
    int count = sd_listen_fds(true), fd = SD_LISTEN_FDS_START;

    if (count == 0)
        return -ENOENT;
    if (count != 1 || sd_is_socket_unix(fd, SOCK_STREAM, true, path, 0) <= 0)
        return error_say(err, EINVAL, "the socket unit must have one ListenStream=, and that must be %s",
                         path);
    return fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? error_set(err, errno, "cannot use the socket %s", path) : fd;
}

int manager_start_watchdog(sd_event *event, struct allot_error *err)
{
    int r = sd_event_set_watchdog(event, true);

    return r < 0 ? error_set(err, r, "cannot set up the watchdog") : 0;
}

void manager_set_status(const char *status)
{
    auto_buffer struct buffer printable = {0};

    /* A newline would begin another assignment. */
    text_append_printable(&printable, status);
    sd_notifyf(false, "STATUS=%s", buffer_text(&printable));
}
