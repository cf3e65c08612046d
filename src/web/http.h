/* The server: one thread, which answers GET and HEAD and changes nothing. */
#pragma once

#include "web/address.h"
#include "web/source.h"

struct site {
    struct listener listener;
    struct source source;
    bool shows_commands;
    struct MHD_Daemon *server;
};

/* Takes the listener's descriptor. From here until it is stopped, only its thread may use the site. */
int http_start(struct site *site, struct allot_error *err);
void http_stop(struct site *site);
