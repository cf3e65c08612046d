/* The part of liballot that the CLI uses beyond the public header: calls in JSON. */
#pragma once

#include "protocol/stream.h"

#include <allot/allot.h>

#define RECONNECT_PAUSE_MSEC 25

struct allot_client {
    struct stream stream;
    char *socket_path;
    char *notice;
    /* Optional: called when the daemon has gone, before each attempt to reconnect. */
    void (*on_outage)(struct allot_client *client, uint64_t elapsed_usec);
};

enum call_patience {
    CALL_BRIEF,   /* gives up on a daemon that stays down for some seconds */
    CALL_LASTING, /* outwaits any outage, as a call that waits for a job must */
};

/* Whether clients with no $ALLOT_SOCKET use the caller's private daemon. */
bool client_uses_private_daemon(void);

/* Takes `parameters`. Every method is safe to repeat, so the call is made again if the connection breaks.
 * `ret_reply` may be NULL. */
int client_call(struct allot_client *client, const char *method, json_t *parameters,
                enum call_patience patience, json_t **ret_reply, struct allot_error *err);

/* The steps of a call, for one that has several replies. These give -ECONNRESET if the connection breaks. */
json_t *client_new_call(const char *method, json_t *parameters);
int client_send(struct allot_client *client, json_t *call, struct allot_error *err);
int client_read_reply(struct allot_client *client, json_t *message, json_t **ret_reply,
                      struct allot_error *err);
bool client_reconnect(struct allot_client *client, uint64_t broken_at_usec);
