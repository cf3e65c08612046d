#include "web/http.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/units.h"
#include "web/documents.h"
#include "web/page.h"

#include <microhttpd.h>

#define CONNECTIONS_MAX 256U
#define CONNECTIONS_PER_ADDRESS_MAX 32U /* not on loopback, where everyone has the same address */
#define REQUEST_BYTES_MAX ((size_t)32 << 10)
#define IDLE_SECONDS_MAX 10U

#define YARN_RESOURCES "/ws/v1/node/resources/"

struct reply {
    unsigned status;
    const char *type;
    struct buffer body;
};

static const char *const headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-store"},
    {"Allow", "GET, HEAD"},
};

static void refuse(struct reply *reply, unsigned status, const char *why)
{
    *reply = (struct reply){status, "text/plain; charset=utf-8"};
    buffer_printf(&reply->body, "%s\n", why);
}

static int append_json(const char *text, size_t size, void *body)
{
    buffer_append(body, text, size);
    return 0;
}

/* Takes the document. */
static void give_json(json_t *document, struct reply *reply)
{
    *reply = (struct reply){MHD_HTTP_OK, "application/json; charset=utf-8"};
    json_dump_callback(document, append_json, &reply->body, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(document);
}

static const struct snapshot *look_or_refuse(struct site *site, enum subject subject, struct reply *reply)
{
    const struct snapshot *snapshot = source_look(&site->source, subject);

    if (!snapshot)
        refuse(reply, MHD_HTTP_SERVICE_UNAVAILABLE, site->source.outage.message);
    return snapshot;
}

static void give_overview(struct site *site, const char *hours_text, struct reply *reply)
{
    enum subject subject = SUBJECT_HOUR;
    struct allot_error err;
    uint64_t hours = 0;

    parse_count(hours_text, &hours, &err);
    while (subject < SUBJECTS && subject_hours(subject) != hours)
        subject++;
    if (subject == SUBJECTS) {
        refuse(reply, MHD_HTTP_BAD_REQUEST, "hours must be 1, 6, 24 or 168");
        return;
    }

    const struct snapshot *snapshot = look_or_refuse(site, subject, reply);
    if (snapshot)
        give_json(overview_document(snapshot, subject_hours(subject), site->shows_commands), reply);
}

static void give_yarn_record(struct site *site, const char *resource, struct reply *reply)
{
    const struct snapshot *snapshot = look_or_refuse(site, SUBJECT_YARN, reply);

    if (snapshot)
        give_json(yarn_document(snapshot, resource), reply);
}

static void give_file(const char *name, struct reply *reply)
{
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".svg", "image/svg+xml"}};

    for (const struct page_file *file = page_files; file->name; file++)
        for (size_t i = 0; i < ELEMENTS(types); i++)
            if (strcmp(name, file->name) == 0 && strcmp(strrchr(name, '.'), types[i][0]) == 0) {
                *reply = (struct reply){MHD_HTTP_OK, types[i][1]};
                buffer_append(&reply->body, file->text, strlen(file->text));
                return;
            }
    refuse(reply, MHD_HTTP_NOT_FOUND, "there is only /, /metrics and " YARN_RESOURCES "NAME");
}

static void answer(struct site *site, struct MHD_Connection *connection, const char *method, const char *path,
                   struct reply *reply)
{
    /* A browser always sends it, and only a browser can be led here by another site. */
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");

    if (site->listener.is_loopback && host && !address_names_loopback(host)) {
        refuse(reply, MHD_HTTP_FORBIDDEN,
               "on loopback, this server answers only to the Host 'localhost' or a loopback address");
    } else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        refuse(reply, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only");
    } else if (strcmp(path, "/overview.json") == 0) {
        give_overview(site, MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "hours") ?: "6",
                      reply);
    } else if (strcmp(path, "/metrics") == 0) {
        *reply = (struct reply){MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8"};
        metrics_write(source_look(&site->source, SUBJECT_METRICS), &reply->body);
    } else if (strncmp(path, YARN_RESOURCES, strlen(YARN_RESOURCES)) == 0) {
        give_yarn_record(site, path + strlen(YARN_RESOURCES), reply);
    } else {
        give_file(strcmp(path, "/") == 0 ? "index.html" : path + (*path == '/'), reply);
    }
}

/* It replies as soon as the headers are in. So a body is never read, and the connection then closes. */
static enum MHD_Result on_request(void *site, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **request_state)
{
    struct reply reply;

    answer(site, connection, method, path, &reply);
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(reply.body.size, reply.body.data, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, "Content-Type", reply.type);
    for (size_t i = 0; i < ELEMENTS(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);

    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

int http_start(struct site *site, struct allot_error *err)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, site->listener.fd},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT, site->listener.is_loopback ? 0 : CONNECTIONS_PER_ADDRESS_MAX},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_BYTES_MAX},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS_MAX},
        {MHD_OPTION_END},
    };

    site->server = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request,
                                    site, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return site->server ? 0 : error_set(err, errno, "cannot start the server");
}

void http_stop(struct site *site)
{
    MHD_stop_daemon(take_pointer(&site->server));
}
