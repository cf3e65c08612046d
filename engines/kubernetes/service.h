/* The DevicePlugin service. Each method's user data is its offer. */
#pragma once

#include "grpc/grpc.h"

/* In one request. A kubelet asks for one at a time. */
#define CONTAINERS_MAX 64

extern const struct grpc_method service_methods[];

void service_allocate(struct grpc_call *call, const void *request, void *offer);
/* Fails the call, and returns false, if there are too many. */
bool service_check_container_count(struct grpc_call *call, size_t count);
