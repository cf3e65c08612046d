/* As much of gRPC as a kubelet speaks: one request to a call, over Unix sockets, with no compression. */
#pragma once

#include "base/error.h"

#include <protobuf-c/protobuf-c.h>
#include <systemd/sd-event.h>

enum grpc_status {
    GRPC_OK = 0,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_NOT_FOUND = 5,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
};

struct grpc_call;
struct grpc_server;

struct grpc_method {
    const char *path;
    const ProtobufCMessageDescriptor *request;
    /* Takes the call, which lasts until it is finished. The request lasts as long. */
    void (*handle)(struct grpc_call *call, const void *request, void *userdata);
};

/* `methods` ends with a zeroed entry. */
struct grpc_server *grpc_server_new(sd_event *event, const struct grpc_method *methods, void *userdata);
/* In place of any earlier socket. Connections that are open stay so. */
int grpc_server_listen(struct grpc_server *server, const char *path, struct allot_error *err);
void grpc_server_stop_listening(struct grpc_server *server);

/* Whether its caller has cancelled it or hung up. It must still be finished. */
bool grpc_is_abandoned(const struct grpc_call *call);
/* One of a stream of replies. A caller that has fallen far behind is cut off. */
void grpc_send(struct grpc_call *call, const ProtobufCMessage *reply);
/* These two finish it. */
void grpc_reply(struct grpc_call *call, const ProtobufCMessage *reply);
void grpc_fail(struct grpc_call *call, enum grpc_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Gets a reply or a problem, once, and never before grpc_ask has returned. */
typedef void grpc_answer_handler(const void *reply, const char *problem, void *userdata);

void grpc_ask(sd_event *event, const char *socket_path, const char *method, const ProtobufCMessage *request,
              const ProtobufCMessageDescriptor *reply, grpc_answer_handler *handle, void *userdata);
