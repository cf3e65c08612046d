#include "complete/values.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "client/client.h"
#include "model/state.h"

#include <ctype.h>
#include <inttypes.h>

#define ACTIVE_JOBS 200
#define RECENT_JOBS 50
#define ID_MAX_DIGITS 15

/* Takes `parameters`. NULL on any failure: a shell is no place for errors, nor for waiting out a restart. */
static json_t *ask(const char *method, json_t *parameters)
{
    auto_json json_t *call = client_new_call(method, parameters), *message = NULL;
    struct allot_client *client = NULL;
    struct allot_error err;
    json_t *reply = NULL;

    if (allot_connect(NULL, &client, &err) == 0 && client_send(client, call, &err) == 0 &&
        stream_receive(&client->stream, &message, &err) == 0)
        client_read_reply(client, message, &reply, &err);
    allot_disconnect(client);
    return reply;
}

static bool is_one_of(const char *word, const char *list)
{
    auto_free char *padded = must_format(" %s ", word);

    return strstr(list, padded);
}

static bool job_suits(const json_t *job, const char *command)
{
    const char *state = json_text_at(job, "state"), *kind = json_text_at(job, "kind");
    bool is_running = strcmp(state, "running") == 0, has_ended = !is_running && strcmp(state, "waiting") != 0;

    if (is_one_of(command, " cancel update wait "))
        return !has_ended;
    if (strcmp(command, "exec") == 0)
        return is_running && !is_one_of(kind, " array lease ");
    if (strcmp(command, "attach") == 0)
        return !has_ended && json_is_true(json_object_get(job, "terminal"));
    if (strcmp(command, "logs") == 0)
        return is_one_of(kind, " batch array ");
    if (strcmp(command, "retry") == 0)
        return has_ended && is_one_of(kind, " batch array ");
    return true;
}

static void offer_job(struct offers *offers, const json_t *job, bool by_name)
{
    auto_free char *id = must_format("%" PRIu64, json_number_at(job, "id")),
                   *name = json_dup_bytes(json_object_get(job, "name"));
    auto_buffer struct buffer words = {0}, description = {0};

    json_to_strings(json_object_get(job, "command"), &words);
    buffer_printf(&description, "%s: %s", json_text_at(job, "state"), name ?: "");
    if (!name)
        strings_join(&words, " ", &description);
    offers_add(offers, by_name ? name ?: "" : id, description.data);
}

/* Those waiting or running, and then the latest. */
static void offer_jobs_in(struct offers *offers, const char *command, bool by_name, uint64_t first,
                          uint64_t last)
{
    bool is_for_anyone = getuid() == 0 || is_one_of(command, " show why ps ");
    auto_json json_t *filter =
        json_pack("{s:I, s:I, s:o*}", "first", (json_int_t)first, "last", (json_int_t)last, "uid",
                  is_for_anyone ? NULL : json_integer(getuid()));
    auto_json json_t *active =
        ask("ListJobs", json_pack("{s:O, s:i, s:i}", "filter", filter, "limit", ACTIVE_JOBS, "skip", 0));
    auto_json json_t *recent = ask("ListJobs", json_pack("{s:O, s:i, s:b, s:b}", "filter", filter, "limit",
                                                         RECENT_JOBS, "all", true, "newest_first", true));
    const json_t *pages[] = {active, recent};
    size_t i;
    json_t *job;

    for (size_t page = 0; page < ELEMENTS(pages); page++)
        json_array_foreach(json_object_get(pages[page], "jobs"), i, job)
            if (job_suits(job, command))
                offer_job(offers, job, by_name);
}

/* The ids that start with 12 are 12, 120 to 129, and so on. Asking for those reaches any job, however many
 * there are. */
static void offer_job_ids(struct offers *offers, const char *command)
{
    const char *stem = offers_stem(offers);
    if (!*stem) {
        offer_jobs_in(offers, command, false, 1, INT64_MAX);
        return;
    }
    if (stem[strspn(stem, "0123456789")] || stem[0] == '0' || strlen(stem) > ID_MAX_DIGITS)
        return;

    auto_json json_t *latest =
        ask("ListJobs", json_pack("{s:i, s:b, s:b}", "limit", 1, "all", true, "newest_first", true));
    uint64_t highest = json_number_at(json_array_get(json_object_get(latest, "jobs"), 0), "id");
    for (uint64_t first = strtoull(stem, NULL, 10), count = 1; first <= highest; first *= 10, count *= 10)
        offer_jobs_in(offers, command, false, first, first + count - 1);
}

/* A model is matched by a part of its name, and "A100" is the part that people mean. */
static void offer_model(struct offers *offers, const char *model)
{
    auto_free char *words = must(strdup(model));

    for (char *rest = words, *word; (word = strsep(&rest, " -_"));) {
        if (strpbrk(word, "0123456789")) {
            offers_add(offers, word, model);
            return;
        }
    }
    offers_add(offers, model, "");
}

static void offer_attributes(struct offers *offers, json_t *attributes)
{
    const char *name;
    json_t *value;

    json_object_foreach(attributes, name, value) {
        auto_free char *pair =
            must_format("%s=%s", name, strchr(offers_stem(offers), '=') ? json_string_value(value) : "");

        offers_add(offers, pair, "");
    }
}

static void offer_from_devices(struct offers *offers, const char *command, const char *flag)
{
    auto_json json_t *reply = ask("ListDevices", json_object());
    size_t i;
    json_t *device;

    json_array_foreach(json_object_get(reply, "devices"), i, device) {
        json_t *attributes = json_object_get(device, "attributes");
        const char *state = json_text_at(device, "state");

        if (strcmp(flag, "--model") == 0)
            offer_model(offers, json_text_at(attributes, "model"));
        else if (strcmp(flag, "--mig") == 0)
            offers_add(offers, json_text_at(attributes, "partition"), "");
        else if (strcmp(flag, "--with") == 0)
            offer_attributes(offers, attributes);
        else if (strcmp(command, "resume") != 0 || is_one_of(state, " draining drained fenced offline "))
            offers_add(offers, json_text_at(device, "name"), state);
    }
}

/* Only a queue with no children takes jobs, but any can filter them. */
static void offer_queues(struct offers *offers, const char *command)
{
    auto_json json_t *reply = ask("ListQueues", json_object());
    const json_t *queues = json_object_get(reply, "queues");

    for (size_t i = 1; i < json_array_size(queues); i++) {
        const char *path = json_text_at(json_array_get(queues, i), "path"),
                   *next = json_text_at(json_array_get(queues, i + 1), "path");
        bool is_parent = strncmp(next, path, strlen(path)) == 0 && next[strlen(path)] == '.';

        if (!is_parent || !is_one_of(command, " run submit hold "))
            offers_add(offers, path + strlen("root."), "");
    }
}

static void offer_resources(struct offers *offers)
{
    auto_json json_t *reply = ask("GetMachine", json_object());
    size_t i;
    json_t *resource;

    json_array_foreach(json_object_get(reply, "resources"), i, resource) {
        auto_free char *start = must_format("%s=", json_text_at(resource, "name"));

        offers_add(offers, start, "");
    }
}

static void offer_choices(struct offers *offers, const char *choices)
{
    auto_free char *copy = must(strdup(choices));

    for (char *rest = copy, *choice; (choice = strsep(&rest, "|"));)
        offers_add(offers, choice, "");
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *kind_for_the_shell(const char *flag, const char *placeholder)
{
    if (starts_with(placeholder, "FILE") || starts_with(placeholder, "PATH") ||
        starts_with(placeholder, "PLUGIN") || strstr(placeholder, ".csv"))
        return "files";
    if (starts_with(placeholder, "DIR"))
        return "directories";
    return starts_with(placeholder, "USER") || is_one_of(flag, " --user --exempt ") ? "users" : NULL;
}

void values_offer(struct offers *offers, const char *command, const char *flag, const char *placeholder)
{
    const char *kind = kind_for_the_shell(flag, placeholder), *comma = strrchr(offers_stem(offers), ',');
    if (kind) {
        offers->kind = kind;
        return;
    }
    if (comma && !islower(placeholder[0]))
        offers->lead = (size_t)(comma + 1 - offers->typed);

    if (islower(placeholder[0])) {
        offer_choices(offers, placeholder);
    } else if (is_one_of(flag, " --device --model --mig --with ") || starts_with(placeholder, "DEVICE")) {
        offer_from_devices(offers, command, flag);
    } else if (starts_with(placeholder, "ID") || starts_with(placeholder, "JOB")) {
        offer_job_ids(offers, command);
    } else if (strcmp(flag, "--name") == 0) {
        offer_jobs_in(offers, command, true, 1, INT64_MAX);
    } else if (strcmp(flag, "--queue") == 0) {
        offer_queues(offers, command);
    } else if (strcmp(flag, "--resources") == 0) {
        offer_resources(offers);
    } else if (strcmp(flag, "--state") == 0) {
        for (enum allot_state state = ALLOT_WAITING; state <= ALLOT_LOST; state++)
            offers_add(offers, job_state_name(state), "");
    }
}
