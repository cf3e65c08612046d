#pragma once

#include "daemon/server.h"

/* Carries out one Varlink call, of io.allot or of org.varlink.service. */
void service_dispatch(struct connection *connection, json_t *call);
