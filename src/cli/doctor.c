#include "cli/doctor.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/table.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>

#define ANSWER_PATIENCE_SEC 10

void doctor_note(json_t *findings, const char *code, const char *fix, const char *format, ...)
{
    auto_free char *message = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        must(NULL);
    va_end(arguments);
    json_array_append_new(findings, json_pack("{s:s, s:o, s:o}", "code", code, "message", json_bytes(message),
                                              "fix", json_bytes(fix)));
}

/* Other commands outwait a daemon that is stuck. This one must report it. */
static int ask(struct cli *cli, const char *method, const char *member, json_t **ret_answer)
{
    auto_json json_t *call = client_new_call(method, json_object()), *message = NULL, *reply = NULL;

    int r = client_send(cli->client, call, &cli->err);
    if (r == 0 && poll(&(struct pollfd){cli->client->stream.fd, POLLIN}, 1, ANSWER_PATIENCE_SEC * 1000) == 0)
        r = error_say(&cli->err, ETIMEDOUT, "the daemon at %s did not answer within %d s",
                      cli->client->socket_path, ANSWER_PATIENCE_SEC);
    if (r == 0)
        r = stream_receive(&cli->client->stream, &message, &cli->err);
    if (r == 0)
        r = client_read_reply(cli->client, message, &reply, &cli->err);
    if (r == 0)
        *ret_answer = json_incref(member ? json_object_get(reply, member) : reply);
    return r;
}

static const char *fix_for_silence(int errnum)
{
    if (client_uses_private_daemon())
        return "check your config with 'allotd --private --check', and read allotd.log under "
               "~/.local/state/allot";
    if (errnum == -EACCES)
        return "let users reach the socket: each folder above it needs 'chmod o+x'";
    if (errnum != -ECONNREFUSED)
        return "read its log, then restart it with the allotd of this release; jobs run on meanwhile";
    if (getenv("ALLOT_SOCKET"))
        return "start allotd with that --socket, or correct or unset ALLOT_SOCKET";
    return "start allotd as root ('systemctl start allotd'); if it stops again, 'allotd --check' or its log "
           "says why";
}

static void examine(struct checkup *checkup)
{
    struct cli *cli = checkup->cli;

    int r = cli_connect(cli);
    if (r == 0)
        r = ask(cli, "GetMachine", NULL, &checkup->machine);
    if (r == 0)
        r = ask(cli, "ListQueues", "queues", &checkup->queues);
    if (r == 0)
        r = ask(cli, "GetLoginFence", "fence", &checkup->fence);
    if (r == 0)
        r = ask(cli, "ListDevices", "devices", &checkup->devices);
    if (r < 0) {
        doctor_note(checkup->problems, "no-daemon", fix_for_silence(r), "%s", cli->err.message);
        return;
    }

    doctor_check_daemon(checkup);
    doctor_check_devices(checkup);
    doctor_check_logins(checkup);
    doctor_prove_denial(checkup);
}

/* The numbers that are mistaken for each other. Where a vendor has no word on the minor, it is that of the
 * device's first node. */
static json_t *identify(const json_t *device)
{
    const json_t *attributes = json_object_get(device, "attributes");
    const char *id = json_text_at(device, "id"), *index = json_text_at(attributes, "index"),
               *minor = json_text_at(attributes, "minor"), *uuid = json_text_at(attributes, "uuid"),
               *number = json_string_value(json_array_get(json_object_get(device, "numbers"), 0));

    if (!*minor && number && strchr(number, ':'))
        minor = strchr(number, ':') + 1;
    if (!*uuid && (strncmp(id, "GPU-", 4) == 0 || strncmp(id, "MIG-", 4) == 0))
        uuid = id;
    return json_pack("{s:O, s:O, s:O, s:o?, s:o?, s:s?, s:O?, s:O}", "name", json_object_get(device, "name"),
                     "id", json_object_get(device, "id"), "state", json_object_get(device, "state"), "index",
                     *index ? json_integer(strtoll(index, NULL, 10)) : NULL, "minor",
                     *minor ? json_integer(strtoll(minor, NULL, 10)) : NULL, "uuid", *uuid ? uuid : NULL,
                     "pci", json_object_get(attributes, "pci"), "nodes", json_object_get(device, "nodes"));
}

static json_t *make_report(const struct checkup *checkup)
{
    const json_t *machine = checkup->machine;
    json_t *devices = json_array(), *daemon = NULL;

    for (size_t i = 0; i < json_array_size(checkup->devices); i++)
        json_array_append_new(devices, identify(json_array_get(checkup->devices, i)));
    if (machine)
        daemon = json_pack("{s:O, s:O, s:o}", "version", json_object_get(machine, "version"), "pid",
                           json_object_get(machine, "pid"), "socket",
                           json_bytes(checkup->cli->client->socket_path));
    return json_pack("{s:b, s:o?, s:O?, s:O?, s:O, s:o, s:O, s:O}", "ok",
                     json_array_size(checkup->problems) == 0, "daemon", daemon, "isolation",
                     json_object_get(machine, "isolation"), "login_fence", checkup->fence, "proofs",
                     checkup->proofs, "devices", devices, "problems", checkup->problems, "hints",
                     checkup->hints);
}

static void print_summary(const json_t *report)
{
    const json_t *daemon = json_object_get(report, "daemon"), *fence = json_object_get(report, "login_fence"),
                 *proofs = json_object_get(report, "proofs");
    auto_free char *socket = json_dup_bytes(json_object_get(daemon, "socket"));
    struct table table = table_new((const char *[]){"", "", NULL});

    table_add(&table, "daemon");
    table_add(&table, "allotd %s, pid %" PRIu64 ", at %s", json_text_at(daemon, "version"),
              json_number_at(daemon, "pid"), socket);
    table_add(&table, "isolation");
    table_add(&table, "%s", json_text_at(report, "isolation"));
    table_add(&table, "login fence");
    table_add(&table, json_is_true(json_object_get(fence, "in_force")) ? "on"
                      : json_is_true(json_object_get(fence, "on"))     ? "on, but not in force"
                                                                       : "off");
    for (size_t i = 0; i < json_array_size(proofs); i++) {
        auto_free char *detail = json_dup_bytes(json_object_get(json_array_get(proofs, i), "detail"));

        table_add(&table, "proof");
        table_add(&table, "%s: %s", json_text_at(json_array_get(proofs, i), "result"), detail);
    }
    table_print(&table);
    putchar('\n');
}

static void print_devices(const json_t *devices)
{
    static const char *const members[] = {"name", "state", "index", "minor", "uuid", "pci"};
    struct table table =
        table_new((const char *[]){"DEVICE", "STATE", ">INDEX", ">MINOR", "UUID", "PCI", NULL});

    for (size_t i = 0; i < json_array_size(devices); i++)
        for (size_t column = 0; column < ELEMENTS(members); column++) {
            const json_t *value = json_object_get(json_array_get(devices, i), members[column]);

            if (json_is_integer(value))
                table_add(&table, "%lld", json_integer_value(value));
            else
                table_add_bytes(&table, value);
        }
    table_print(&table);
    putchar('\n');
}

static void print_labelled(const char *label, const json_t *bytes)
{
    auto_free char *text = json_dup_bytes(bytes);
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, text);
    printf("%-9s%s\n", label, buffer_text(&printable));
}

static void print_findings(const char *label, const json_t *findings)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        print_labelled(label, json_object_get(json_array_get(findings, i), "message"));
        print_labelled("  fix:", json_object_get(json_array_get(findings, i), "fix"));
        putchar('\n');
    }
}

static void print_report(const json_t *report)
{
    size_t n_problems = json_array_size(json_object_get(report, "problems"));

    if (json_is_object(json_object_get(report, "daemon")))
        print_summary(report);
    if (json_array_size(json_object_get(report, "devices")) > 0)
        print_devices(json_object_get(report, "devices"));
    print_findings("Hint:", json_object_get(report, "hints"));
    print_findings("Problem:", json_object_get(report, "problems"));
    if (n_problems == 0)
        puts("No problems.");
    else
        printf("%zu problem%s.\n", n_problems, n_problems == 1 ? "" : "s");
}

static int run_doctor(struct cli *cli)
{
    int as_json = 0;

    if (cli->argc > 1 && strcmp(cli->argv[1], PROBE_FLAG) == 0)
        return doctor_probe(cli->argv + 2);
    cli_read_switches(cli, ":", (struct option[]){{"json", no_argument, &as_json, 1}, {0}});
    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r < 0)
        return r;

    auto_json json_t *problems = json_array(), *hints = json_array(), *proofs = json_array();
    struct checkup checkup = {cli, .problems = problems, .hints = hints, .proofs = proofs};
    examine(&checkup);

    auto_json json_t *report = must(make_report(&checkup));
    if (as_json)
        print_json(report, false);
    else
        print_report(report);
    json_decref(checkup.machine);
    json_decref(checkup.devices);
    json_decref(checkup.queues);
    json_decref(checkup.fence);
    return json_array_size(problems) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_doctor = {
    "doctor",
    run_doctor,
    "Check the machine, prove that devices are denied, and say how to fix what is wrong",
    "Usage: allot doctor [--json]\n\n"
    "The proof runs a few short jobs as you: one with no device, and one on a free device of each plugin.\n"
    "They open no device and preempt no job. Exits with 1 if there is a problem; hints do not count.\n",
};
