#include "base/socket.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

union fd_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(SOCKET_FDS_MAX * sizeof(int))];
};

/* An address holds only 107 bytes, so a longer path goes through a descriptor of its directory. */
static int fill_address(const char *path, struct sockaddr_un *address, int *ret_dir_fd)
{
    if (strlen(path) < sizeof address->sun_path) {
        memcpy(address->sun_path, path, strlen(path));
        return 0;
    }

    const char *name = basename(path);
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%.*s", (int)(name - path), path);
    *ret_dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*ret_dir_fd < 0)
        return -errno;

    int length =
        snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s", *ret_dir_fd, name);
    return (size_t)length < sizeof address->sun_path ? 0 : -ENAMETOOLONG;
}

static int open_socket(const char *path, int type, bool listening)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_close int dir_fd = -1;
    int r = fill_address(path, &address, &dir_fd);
    if (r < 0)
        return r;

    auto_close int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (listening) {
        unlink(path);
        r = bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -1 : listen(fd, SOMAXCONN);
    } else {
        r = (int)TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address));
    }
    return r < 0 ? -errno : take_fd(&fd);
}

int socket_listen(const char *path, int type)
{
    return open_socket(path, type, true);
}

int socket_connect(const char *path, int type)
{
    return open_socket(path, type, false);
}

ssize_t socket_send(int socket_fd, const void *data, size_t size, const int *fds, size_t n_fds, int flags)
{
    union fd_control control = {.bytes = {0}};
    struct iovec vector = {(void *)data, size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};

    if (n_fds > SOCKET_FDS_MAX)
        return -EINVAL;
    if (n_fds > 0) {
        control.header.cmsg_len = CMSG_LEN(n_fds * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, n_fds * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
    }

    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, flags | MSG_NOSIGNAL));
    return sent < 0 ? -errno : sent;
}

ssize_t socket_receive(int socket_fd, void *data, size_t size, int *ret_fds, size_t n_fds, int flags)
{
    union fd_control control;
    struct iovec vector = {data, size};
    /* The exact length, not the padded one, makes the kernel drop what there is no place for. */
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(n_fds * sizeof(int))};

    if (n_fds > SOCKET_FDS_MAX)
        return -EINVAL;
    for (size_t i = 0; i < n_fds; i++)
        ret_fds[i] = -1;

    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, flags | MSG_CMSG_CLOEXEC));
    if (received < 0)
        return -errno;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (n_fds > 0 && header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(ret_fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return received;
}

void close_fds(int *fds, size_t n_fds)
{
    for (size_t i = 0; i < n_fds; i++)
        close_fd(&fds[i]);
}
