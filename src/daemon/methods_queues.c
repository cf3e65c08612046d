/* Listing the queues, and reloading the config. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/callers.h"
#include "daemon/idle.h"
#include "daemon/inventory.h"
#include "daemon/lookout.h"
#include "daemon/methods.h"
#include "daemon/queues.h"
#include "daemon/views.h"
#include "loop/events.h"

#include <pthread.h>
#include <sys/eventfd.h>

#define PATIENCE_USEC (3 * USEC_PER_SEC)

struct queue_listing {
    const struct machine *machine;
    json_t *queues;
};

static json_t *view_amounts(const struct machine *machine, const uint64_t *amounts)
{
    json_t *view = json_object();

    for (size_t i = 0; i < machine->n_resources; i++)
        if ((machine->resources[i].total > 0 || machine->resources[i].of_devices) &&
            !resource_pool(&machine->resources[i]))
            json_object_set_new(view, machine->resources[i].name, view_amount(machine, i, amounts[i]));
    return view;
}

static void add_queue(const struct queue_status *status, void *userdata)
{
    const struct queue_listing *listing = userdata;
    const struct queue_spec *spec = status->spec;

    json_array_append_new(listing->queues,
                          json_pack("{s:s, s:s, s:s, s:o, s:o, s:o, s:I, s:I}", "path", spec->path, "state",
                                    status->draining      ? "draining"
                                    : spec->rules.stopped ? "stopped"
                                                          : "running",
                                    "order", queue_order_name(spec->rules.order), "guarantee",
                                    view_amounts(listing->machine, status->guarantee), "maximum",
                                    view_amounts(listing->machine, status->maximum), "used",
                                    view_amounts(listing->machine, status->used), "running",
                                    (json_int_t)status->n_running, "waiting", (json_int_t)status->n_waiting));
}

int method_list_queues(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;

    struct queue_listing listing = {&connection->daemon->machine, json_array()};
    scheduler_visit_queues(connection->daemon->scheduler, add_queue, &listing);
    connection_reply(connection, json_pack("{s:o}", "queues", listing.queues));
    return 0;
}

/* The config is read in a thread of its own, since it names users and a name service can hang. That thread
 * touches only this, and shares nothing with the daemon until it writes to the descriptor. */
struct reload {
    char *path;
    char *plugin_directory;
    struct config *config;
    int result;
    struct allot_error err;
    uint64_t began_usec;
    int done_fd;
    pthread_t thread;
};

static void reload_free(struct reload *reload)
{
    close_fd(&reload->done_fd);
    config_free(reload->config);
    free(reload->path);
    free(reload->plugin_directory);
    free(reload);
}

void methods_abandon_reload(struct daemon *daemon)
{
    source_clear(&daemon->reload_done);
    source_clear(&daemon->reload_timer);
    /* One that is stuck is left to go with the process. */
    if (daemon->reload && pthread_tryjoin_np(daemon->reload->thread, NULL) == 0)
        reload_free(take_pointer(&daemon->reload));
}

static void *read_config(void *userdata)
{
    struct reload *reload = userdata;

    reload->result = config_load(reload->config, reload->path, reload->plugin_directory, &reload->err);
    eventfd_write(reload->done_fd, 1);
    return NULL;
}

static int adopt_config(struct daemon *daemon, struct config *fresh, struct allot_error *err)
{
    if (!config_has_same_devices(daemon->config, fresh))
        return error_say(
            err, EINVAL,
            "%s: 'pools', 'devices' and 'isolation' change only when allotd restarts, which disturbs no job",
            fresh->path);

    int r = inventory_check_config(daemon, fresh, err);
    if (r < 0)
        return r;

    struct config *old = daemon->config;
    daemon->config = fresh;
    inventory_set_totals(daemon);
    queues_rebuild(daemon);
    idle_apply_config(daemon);
    lookout_look_soon(daemon);
    for (struct connection *connection = daemon->server.connections; connection;
         connection = connection->next)
        peer_judge(&connection->peer, fresh);

    /* The plugins go on using the entries that they were started with. */
    if (old != daemon->first_config)
        config_free(old);
    return 0;
}

static int on_config_read(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct daemon *daemon = userdata;
    struct reload *reload = take_pointer(&daemon->reload);

    pthread_join(reload->thread, NULL);
    source_clear(&daemon->reload_done);
    int r = reload->result < 0 ? reload->result : adopt_config(daemon, reload->config, &reload->err);
    if (r < 0)
        error_prefix(&reload->err, "nothing was changed");
    log_line("reloading %s: %s", reload->path, r < 0 ? reload->err.message : "done");

    while (daemon->server.awaiting_reload)
        if (r < 0)
            connection_fail(daemon->server.awaiting_reload, EINVAL, &reload->err);
        else
            callers_reply_when_saved(daemon->server.awaiting_reload,
                                     json_pack("{s:o}", "notes", json_from_strings(&reload->config->notes)),
                                     0);
    if (r == 0)
        reload->config = NULL;
    reload_free(reload);
    return 0;
}

int method_reload(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;
    if (!connection->peer.identity.is_admin)
        return error_say(err, EPERM, "only an admin may reload the config");
    if (!daemon->config_path)
        return error_say(err, EINVAL, "this daemon has no config file; restart it with --config");
    if (daemon->reload && steady_usec() > daemon->reload->began_usec + PATIENCE_USEC)
        return error_say(
            err, EBUSY,
            "an earlier reload has been reading %s for %s; is its file system or a name service hung?",
            daemon->config_path, format_duration(steady_usec() - daemon->reload->began_usec).text);
    /* One under way may have read the file before this caller saved it. */
    if (daemon->reload || !inventory_is_registered(daemon))
        return METHOD_LATER;

    int done_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0)
        return error_set(err, errno, "cannot reload");

    struct reload *reload = daemon->reload = must_calloc(1, sizeof *reload);
    *reload = (struct reload){must(strdup(daemon->config_path)), must(strdup(daemon->plugin_directory)),
                              must_calloc(1, sizeof *reload->config), .began_usec = steady_usec(),
                              .done_fd = done_fd};
    r = pthread_create(&reload->thread, NULL, read_config, reload);
    if (r != 0) {
        reload_free(take_pointer(&daemon->reload));
        return error_set(err, r, "cannot reload");
    }
    watch_set(daemon->event, &daemon->reload_done, done_fd, EPOLLIN, false, on_config_read, daemon);
    timer_set(daemon->event, &daemon->reload_timer, PATIENCE_USEC, timer_only_wakes, NULL);
    connection_defer(connection, ROLE_RELOAD, &daemon->server.awaiting_reload);
    return 0;
}
