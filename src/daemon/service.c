#include "daemon/service.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/intake.h"
#include "daemon/logins.h"
#include "daemon/methods.h"

#define SERVICE "org.varlink.service"

/* The interface file itself, so that what clients are told cannot drift from what is documented. */
static const char allot_interface[] = {
#embed "../protocol/io.allot.varlink" suffix(, 0)
};

static const char service_interface[] =
    "interface " SERVICE "\n"
    "method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: "
    "[]string)\n"
    "method GetInterfaceDescription(interface: string) -> (description: string)\n"
    "error InterfaceNotFound (interface: string)\n"
    "error MethodNotFound (method: string)\n"
    "error MethodNotImplemented (method: string)\n"
    "error InvalidParameter (parameter: string)\n";

static int method_get_info(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    connection_reply(connection, json_pack("{s:s, s:s, s:s, s:s, s:[ss]}", "vendor", "allot", "product",
                                           "allotd", "version", ALLOT_VERSION, "url", "man:allotd(8)",
                                           "interfaces", SERVICE, "io.allot"));
    return 0;
}

static int method_describe(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const char *name = json_text_at(parameters, "interface");

    if (strcmp(name, "io.allot") == 0 || strcmp(name, SERVICE) == 0)
        connection_reply(connection, json_pack("{s:s}", "description",
                                               name[0] == 'i' ? allot_interface : service_interface));
    else
        connection_reply_error(connection, SERVICE ".InterfaceNotFound",
                               json_pack("{s:s}", "interface", name));
    return 0;
}

static const struct {
    const char *name;
    method_handler *handle;
} methods[] = {
    {"io.allot.Submit", method_submit},
    {"io.allot.Run", method_run},
    {"io.allot.Exec", method_exec},
    {"io.allot.Attach", method_attach},
    {"io.allot.AddContainer", method_add_container},
    {"io.allot.Acquire", method_acquire},
    {"io.allot.Hold", method_hold},
    {"io.allot.Retry", method_retry},
    {"io.allot.CancelAll", method_cancel_all},
    {"io.allot.Release", method_release},
    {"io.allot.Wait", method_wait},
    {"io.allot.WaitAll", method_wait_all},
    {"io.allot.Cancel", method_cancel},
    {"io.allot.Update", method_update},
    {"io.allot.Show", method_show},
    {"io.allot.ListJobs", method_list_jobs},
    {"io.allot.OpenLog", method_open_log},
    {"io.allot.ListDevices", method_list_devices},
    {"io.allot.GetTopology", method_get_topology},
    {"io.allot.Drain", method_drain},
    {"io.allot.Resume", method_resume},
    {"io.allot.GetLoginFence", method_get_login_fence},
    {"io.allot.SetLoginFence", method_set_login_fence},
    {"io.allot.ListQueues", method_list_queues},
    {"io.allot.Reload", method_reload},
    {"io.allot.GetMachine", method_get_machine},
    {"io.allot.ListRuns", method_list_runs},
    {"io.allot.GetReport", method_get_report},
    {"io.allot.Watch", method_watch},
    {"io.allot.GetRuntimeSpec", method_get_runtime_spec},
    {"io.allot.GetPool", method_get_pool},
    {"io.allot.Claim", method_claim},
    {"io.allot.ListClaims", method_list_claims},
    {"io.allot.GetYarn", method_get_yarn},
    {"io.allot.StartYarnAgent", method_start_yarn_agent},
    {SERVICE ".GetInfo", method_get_info},
    {SERVICE ".GetInterfaceDescription", method_describe},
};

void service_dispatch(struct connection *connection, json_t *call)
{
    const char *name = json_text_at(call, "method");
    json_t *parameters = json_object_get(call, "parameters");
    struct allot_error err;
    size_t i = 0;

    connection->oneway = json_is_true(json_object_get(call, "oneway"));
    connection->wants_more = json_is_true(json_object_get(call, "more"));
    text_assign(&connection->notice, NULL);

    while (i < ELEMENTS(methods) && strcmp(methods[i].name, name) != 0)
        i++;
    if (i == ELEMENTS(methods)) {
        connection_reply_error(connection, SERVICE ".MethodNotFound", json_pack("{s:s}", "method", name));
        return;
    }

    int r = parameters && !json_is_object(parameters) && !json_is_null(parameters)
                ? error_say(&err, EINVAL, "'parameters' must be an object")
                : methods[i].handle(connection, parameters, &err);
    if (r != METHOD_LATER)
        intake_free(take_pointer(&connection->intake));
    if (r == METHOD_LATER) {
        connection->kept = json_incref(call);
        connection_defer(connection, ROLE_PARKED, &connection->daemon->server.parked);
    } else if (r < 0) {
        connection_fail(connection, r, &err);
    }
}
