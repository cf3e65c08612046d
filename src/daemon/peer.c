#include "daemon/peer.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "model/credentials.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* In /proc/PID/limits, where each line's two numbers begin. */
#define SOFT_COLUMN 26
#define HARD_COLUMN 47

static int read_groups(int socket_fd, struct buffer *groups)
{
    socklen_t size = 0;

    /* With no room it fails, and says how much it needs. */
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0)
        return 0;
    auto_free gid_t *list = must_calloc(size, 1);
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, list, &size) < 0)
        return -errno;
    buffer_append(groups, list, size);
    return 0;
}

int peer_identify(int socket_fd, const struct config *config, struct peer *peer)
{
    struct ucred caller;
    socklen_t size = sizeof caller;

    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &caller, &size) < 0)
        return -errno;
    *peer = (struct peer){caller.pid, {caller.uid, caller.gid}};

    int r = read_groups(socket_fd, &peer->identity.groups);
    peer_judge(peer, config);
    return r;
}

void peer_judge(struct peer *peer, const struct config *config)
{
    struct identity *identity = &peer->identity;

    identity->is_admin =
        identity->uid == 0 || identity->uid == geteuid() || acl_allows(&config->admins, identity);
}

void peer_done(struct peer *peer)
{
    buffer_clear(&peer->identity.groups);
    if (peer->witness)
        close_fd(&peer->pidfd);
    free(take_pointer(&peer->witness));
}

static uint64_t read_limit(const char *text)
{
    return text[0] == 'u' ? RLIM_INFINITY : strtoull(text, NULL, 10);
}

static bool read_limits(const char *text, struct credentials *credentials)
{
    for (int i = 0; i < CREDENTIALS_LIMITS; i++) {
        text = strchr(text, '\n');
        if (!text || strnlen(++text, HARD_COLUMN + 1) <= HARD_COLUMN)
            return false;
        credentials->limits[i].soft = read_limit(text + SOFT_COLUMN);
        credentials->limits[i].hard = read_limit(text + HARD_COLUMN);
    }
    return true;
}

static bool read_status(const char *text, struct credentials *credentials)
{
    const char *uids = text_field(text, "Uid:\t"), *umask = text_field(text, "Umask:");
    const char *bound = text_field(text, "CapBnd:"), *no_new = text_field(text, "NoNewPrivs:");
    const char *effective_uid = uids ? strchr(uids, '\t') : NULL;
    if (!effective_uid || !umask || !bound)
        return false;

    credentials->umask = (uint32_t)strtoul(umask, NULL, 8);
    credentials->capability_bound = strtoull(bound, NULL, 16);
    credentials->no_new_privileges = no_new && strtoul(no_new, NULL, 10) != 0;
    /* The pid may have passed to someone else's process since it connected. */
    return strtoul(effective_uid, NULL, 10) == credentials->uid;
}

int peer_credentials(const struct peer *peer, struct buffer *credentials, struct allot_error *err)
{
    struct credentials found = {peer->identity.uid, peer->identity.gid,
                                .n_groups = (uint32_t)(peer->identity.groups.size / sizeof(gid_t))};
    auto_buffer struct buffer status = {0}, limits = {0}, oom_score = {0};
    char path[32];

    /* The files are read through one directory, so they are of one process. prlimit(2) would need a
     * capability that containers often lack. */
    snprintf(path, sizeof path, "/proc/%d", peer->pid);
    auto_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    found.nice = (int16_t)getpriority(PRIO_PROCESS, (id_t)peer->pid);
    int r = fd < 0 ? -errno : file_read(fd, "limits", SIZE_MAX, &limits);
    if (r == 0)
        r = file_read(fd, "oom_score_adj", SIZE_MAX, &oom_score);
    found.oom_score_adjustment = (int16_t)strtol(buffer_text(&oom_score), NULL, 10);
    if (r == 0)
        r = file_read(fd, "status", SIZE_MAX, &status);
    if (r == 0 && (!read_limits(buffer_text(&limits), &found) || !read_status(buffer_text(&status), &found)))
        r = -ESRCH;
    if (r < 0) {
        error_format(err, -r, "cannot read the limits of the process that connected");
        return -EIO;
    }

    buffer_append(credentials, &found, sizeof found);
    buffer_append(credentials, peer->identity.groups.data, peer->identity.groups.size);
    return 0;
}
