/* The socket and its connections. A connection has one call at a time, and its next is not read until the
 * last reply has gone, so a slow or stalled client holds up only itself. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/peer.h"
#include "protocol/stream.h"

/* What a call that has not been answered yet is waiting for. */
enum caller_role {
    ROLE_NONE,
    ROLE_SUBMIT, /* these six are on a job's list */
    ROLE_RUN,
    ROLE_ACQUIRE,
    ROLE_WAIT,
    ROLE_WAIT_FOR_START,
    ROLE_UPDATE,
    ROLE_WAIT_ALL, /* and these on the server's */
    ROLE_RELOAD,
    ROLE_SAVE,
    ROLE_PARKED,
    ROLE_WATCH,
};

struct connection {
    struct daemon *daemon;
    struct peer peer;
    struct stream stream;
    sd_event_source *source;
    struct user_load *load;
    size_t counted_bytes;
    size_t call_bytes; /* about how much memory its last call takes */
    uint32_t due;      /* what it is in its user's line for: epoll's events, or DUE_RETRY */
    bool at_end;       /* the client has sent all that it will */

    bool oneway;
    bool wants_more;
    enum caller_role role;
    struct connection **waiting_list;
    json_t *kept;          /* ROLE_PARKED: the call. ROLE_SAVE: the reply. */
    uint64_t job_id;       /* the job that the call concerns; for ROLE_WAIT_ALL, the one to leave out */
    char *notice;          /* for the first reply */
    struct intake *intake; /* of the call's bitstream */
    bool greeted;          /* ROLE_RUN */
    uint64_t last_id;      /* ROLE_WAIT_ALL, as is the next */
    size_t remaining;

    struct spec_inquiry *inquiry; /* of GetRuntimeSpec */

    struct connection *prev, *next;
    struct connection *prev_waiting, *next_waiting;
    struct connection *prev_in_line, *next_in_line;
};

/* Clients can connect from now on, but are not heard until the plugins have had a moment to find their
 * devices. */
int server_listen(struct daemon *daemon, const char *path, struct allot_error *err);
void server_end_turn(struct daemon *daemon);
/* Serves one of the users who had to wait, for a moment or one call. Returns whether a turn must follow. */
bool server_serve_line(struct daemon *daemon);
void server_done(struct daemon *daemon);

/* Leaves the call unanswered, on a list. */
void connection_defer(struct connection *connection, enum caller_role role, struct connection **list);

/* These take `parameters`. They never close the connection, nor run anything else. */
void connection_reply(struct connection *connection, json_t *parameters);
void connection_reply_more(struct connection *connection, json_t *parameters);
void connection_reply_error(struct connection *connection, const char *name, json_t *parameters);
void connection_fail(struct connection *connection, int errnum, const struct allot_error *err);
