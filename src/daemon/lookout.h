/*
 * Decides when to look for the processes that use the devices. A host of its own does the looking, so no job
 * waits for it and nothing in /proc can stall the daemon. outsiders.c judges what it finds.
 */
#pragma once

#include "daemon/daemon.h"
#include "protocol/json.h"

/* What is known of one device's use between looks. Times are steady. */
struct device_watch {
    char *id;

    struct buffer users; /* of uint32_t: as its plugin last named them */
    bool knows_users;
    uint64_t reported_usec; /* when that discovery began */
    uint64_t evidence_usec; /* and the one that the last look went by */
    uint64_t released_usec; /* when a job last gave it back */

    bool is_stirred; /* opened or closed since the last look began */
    uint64_t stirred_usec;
    uint64_t pause_usec;

    struct buffer openers; /* of outsiders.c's own */
    struct buffer exits;   /* of sd_event_source *: one for each outsider */
    sd_event_source *follow_up;
    uint64_t follow_up_usec;

    struct daemon *daemon;
    UT_hash_handle hh;
};

/* After the devices have been merged. */
void lookout_take_discovery(struct daemon *daemon, const struct plugin *plugin, const json_t *reports);
void lookout_note_release(struct daemon *daemon, const struct buffer *ids);
void lookout_look_soon(struct daemon *daemon);
/* For the same cause again and again, which may be nothing new. */
void lookout_look_at_leisure(struct daemon *daemon);
/* Has the device's plugin asked now and a few times more, since a program starts to compute some time after
 * it has opened a device. */
void lookout_follow_up(struct device_watch *watch);

/* For a moment after the daemon's start, lest waiting jobs get devices that nobody has looked at. */
bool lookout_is_awaited(const struct daemon *daemon);
void lookout_done(struct daemon *daemon);
