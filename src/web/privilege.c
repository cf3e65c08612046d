#include "web/privilege.h"

#include "base/cleanup.h"
#include "base/names.h"
#include "base/socket.h"
#include "base/units.h"

#include <grp.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define NOBODY_ID 65534

struct account {
    uid_t uid;
    gid_t gid;
};

static int find_account(const char *user, struct account *ret_account, struct allot_error *err)
{
    auto_account struct named_account entry = {};
    uint64_t id = NOBODY_ID;

    int r = names_find(user ?: "nobody", false, &entry, err);
    if (r == -ENOENT && user && (parse_count(user, &id, err) < 0 || id >= UINT32_MAX))
        return error_say(err, ENOENT, "--user: there is no user '%s'", user);
    if (r == -ENOENT)
        r = names_find_id((uint32_t)id, false, &entry, err);
    if (r < 0 && r != -ENOENT)
        return r;
    *ret_account = r == 0 ? (struct account){entry.id, entry.primary_group} : (struct account){id, id};
    return 0;
}

static int connect_to(const char *socket_path)
{
    return socket_connect(socket_path, SOCK_STREAM | SOCK_NONBLOCK);
}

/* Answers each byte with a connection or an errno, until the server closes its end. */
static void serve_as_porter(int server_fd, const char *socket_path, uid_t uid)
{
    /* The daemon goes by the effective uid, and the file system by its own. */
    if (setresuid(0, uid, 0) < 0)
        return;
    setfsuid(0);
    for (char byte; read(server_fd, &byte, 1) == 1;) {
        auto_close int fd = connect_to(socket_path);

        socket_send(server_fd, &fd, sizeof fd, &fd, fd >= 0, 0);
    }
}

static int start_porter(struct route *route, uid_t uid, struct allot_error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(err, errno, "cannot make a socket pair");

    auto_close int own_end = pair[0], porters_end = pair[1];
    route->porter = fork();
    if (route->porter < 0)
        return error_set(err, errno, "cannot fork");
    if (route->porter == 0) {
        /* Those below its own include the listening socket. */
        for (int fd = 0; fd < porters_end; fd++)
            close(fd);
        serve_as_porter(porters_end, route->socket_path, uid);
        _exit(EXIT_SUCCESS);
    }
    route->porter_fd = take_fd(&own_end);
    return 0;
}

static int leave_root(struct account account, struct route *route, struct allot_error *err)
{
    if (setgroups(0, NULL) < 0 || setresgid(account.gid, account.gid, account.gid) < 0)
        return error_set(err, errno, "cannot join group %u; see --user", account.gid);

    int r = start_porter(route, account.uid, err);
    if (r < 0)
        return r;
    if (setresuid(account.uid, account.uid, account.uid) < 0)
        return error_set(err, errno, "cannot become user %u; see --user", account.uid);
    if (setuid(0) == 0)
        return error_say(err, EPERM, "it became user %u, yet kept root's rights", account.uid);

    if (access(route->socket_path, W_OK) == 0 || errno != EACCES)
        route_close(route);
    return 0;
}

int privilege_drop(const char *user, const char *socket_path, struct route *ret_route,
                   struct allot_error *err)
{
    struct account account = {geteuid(), getegid()};
    struct route route = {socket_path, -1};

    int r = user || geteuid() == 0 ? find_account(user, &account, err) : 0;
    if (r == 0 && account.uid != geteuid())
        r = geteuid() == 0 ? leave_root(account, &route, err)
                           : error_say(err, EPERM, "--user: only root can become another user");
    if (r == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        r = error_set(err, errno, "cannot give up new privileges");
    if (r < 0)
        route_close(&route);
    else
        *ret_route = route;
    return r;
}

int route_connect(const struct route *route)
{
    int fd = -1, result = -EPIPE;

    if (route->porter_fd < 0)
        return connect_to(route->socket_path);
    if (socket_send(route->porter_fd, "", 1, NULL, 0, 0) == 1)
        socket_receive(route->porter_fd, &result, sizeof result, &fd, 1, 0);
    return fd >= 0 ? fd : result < 0 ? result : -EMFILE;
}

void route_close(struct route *route)
{
    if (route->porter_fd < 0)
        return;
    close_fd(&route->porter_fd);
    waitpid(route->porter, NULL, 0);
}
