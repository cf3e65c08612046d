/*
 * Plays the kubelet's end of a gRPC connection, over a socket pair. An input is HTTP/2 frames, each after
 * four bytes: its type, flags, stream and size.
 */
#pragma once

#include <stddef.h>
#include <systemd/sd-event.h>

/* The loop that every input shares. */
sd_event *peer_event(void);
/* Returns allot's end. */
int peer_open(void);
/* Sends the frames and hangs up, and lets allot act on each. `after_each` may be null. */
void peer_play(const char *preface, const char *text, size_t size, void (*after_each)(void));

void read_grpc_requests(const char *text, size_t size);
void read_grpc_reply(const char *text, size_t size);
