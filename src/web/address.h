/* Where the server listens, and the names by which it may be called. */
#pragma once

#include "base/error.h"

#define ADDRESS_DEFAULT_HOST "127.0.0.1"
#define ADDRESS_DEFAULT ADDRESS_DEFAULT_HOST ":8742"

struct listener {
    int fd;
    bool is_loopback;
    char url[96];
};

/* `text` is ADDRESS:PORT, or a port alone for loopback. It never asks a name service. */
int address_listen(const char *text, struct listener *ret_listener, struct allot_error *err);

/* Whether a Host header is "localhost" or a loopback address, with any port. No outside site can have such a
 * name, whatever it makes its own resolve to. */
bool address_names_loopback(const char *host_header);
