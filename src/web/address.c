#include "web/address.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "base/units.h"

#include <arpa/inet.h>
#include <string.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Cuts the port off `text`, and returns it. NULL if there is none. */
static const char *split_port(char *text)
{
    char *colon = strrchr(text, ':');

    if (!colon || strchr(colon, ']'))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

static bool parse_host(const char *host, uint16_t port, union address *ret_address)
{
    size_t length = strlen(host);

    if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
        auto_free char *inside = must(strndup(host + 1, length - 2));

        ret_address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, inside, &ret_address->v6.sin6_addr) == 1;
    }
    ret_address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? ADDRESS_DEFAULT_HOST : host,
                     &ret_address->v4.sin_addr) == 1;
}

static bool is_loopback(const union address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;

    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

bool address_names_loopback(const char *host_header)
{
    auto_free char *host = must(strdup(host_header));
    union address address;

    split_port(host);
    return parse_host(host, 0, &address) && is_loopback(&address);
}

static int parse_address(const char *text, union address *ret_address, struct allot_error *err)
{
    auto_free char *copy = must(strdup(text));
    char *host = trim(copy, " \t");
    const char *port_text = split_port(host);
    uint64_t port;

    if (parse_count(port_text ?: host, &port, err) < 0 || port > UINT16_MAX)
        return error_say(err, EINVAL, "'%s' does not end in a port from 0 to 65535, as %s does", text,
                         ADDRESS_DEFAULT);
    if (!parse_host(port_text && *host ? host : ADDRESS_DEFAULT_HOST, (uint16_t)port, ret_address))
        return error_say(err, EINVAL, "'%s' is not an address such as 127.0.0.1, 0.0.0.0 or [::1]", host);
    return 0;
}

int address_listen(const char *text, struct listener *ret_listener, struct allot_error *err)
{
    union address address = {.v6 = {0}};
    socklen_t size = sizeof address;
    char host[INET6_ADDRSTRLEN];

    int r = parse_address(text, &address, err);
    if (r < 0)
        return error_wrap(err, r, "--listen");

    auto_close int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &size) < 0)
        return errno == EADDRINUSE
                   ? error_say(err, errno, "%s is in use; choose another port with --listen", text)
                   : error_set(err, errno, "cannot listen on %s", text);

    bool is_v6 = address.any.sa_family == AF_INET6;
    inet_ntop(address.any.sa_family, is_v6 ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr,
              host, sizeof host);
    *ret_listener = (struct listener){take_fd(&fd), is_loopback(&address)};
    snprintf(ret_listener->url, sizeof ret_listener->url, is_v6 ? "http://[%s]:%u/" : "http://%s:%u/", host,
             ntohs(is_v6 ? address.v6.sin6_port : address.v4.sin_port));
    return 0;
}
