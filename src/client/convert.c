#include "client/convert.h"

#include "base/cleanup.h"
#include "model/resource.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/random.h>

static json_t *array_from_vector(char *const *vector)
{
    json_t *array = json_array();

    for (; *vector; vector++)
        if (json_array_append_new(array, json_bytes(*vector)) < 0) {
            json_decref(array);
            return NULL;
        }
    return array;
}

static json_t *array_from_list(const char *list, const char *separators)
{
    auto_free char *copy = strdup(list);
    auto_json json_t *array = copy ? json_array() : NULL;

    for (char *rest = copy; rest;) {
        const char *item = strsep(&rest, separators);
        if (*item && json_array_append_new(array, json_bytes(item)) < 0)
            return NULL;
    }
    return take_pointer(&array);
}

struct needs {
    struct amounts amounts;
    double share;
};

static int add_need(const char *name, const char *amount, void *userdata, struct allot_error *err)
{
    struct needs *needs = userdata;
    char canonical[RESOURCE_NAME_MAX];
    double gpus;

    if (!strchr(amount, '.') || resource_canonical_name(name, canonical, err) < 0 ||
        strcmp(canonical, RESOURCE_GPU) != 0 || !parse_decimal(amount, &gpus) || gpus > (double)AMOUNT_MAX)
        return amounts_add_text(&needs->amounts, name, amount, err);
    if (gpus > 0 && gpus < 1) {
        needs->share = gpus;
        gpus = 1;
    }
    if (gpus != (double)(uint64_t)gpus)
        return error_say(err, EINVAL, "%s GPUs: ask for a whole number, or for a part of one", amount);
    return amounts_add(&needs->amounts, name, (uint64_t)gpus, err);
}

int convert_needs(const char *resources, const char *devices, json_t *object, struct allot_error *err)
{
    struct needs needs;
    const struct amounts *amounts = &needs.amounts;
    int failed = 0;

    needs.amounts.count = 0;
    needs.share = 0;
    int r = resources ? resource_list_visit(resources, add_need, &needs, err) : 0;
    if (r < 0)
        return r;

    if (needs.share > 0)
        failed |= json_object_set_new(object, "share", json_real(needs.share));
    if (amounts->count > 0)
        failed |= json_object_set_new(object, "resources", json_object());
    for (const struct named_amount *item = amounts->items; item < amounts->items + amounts->count; item++)
        failed |= json_object_set_new(json_object_get(object, "resources"), item->name,
                                      json_integer((json_int_t)item->amount));
    if (devices)
        failed |= json_object_set_new(object, "devices", array_from_list(devices, ", \t\r\n"));
    if (failed)
        return error_set(err, ENOMEM, "cannot make the request");
    /* An unset shell variable must not turn into a job with no device. */
    if (devices && json_array_size(json_object_get(object, "devices")) == 0)
        return error_say(err, EINVAL, "the list of devices is empty");
    return 0;
}

static int convert_command(const struct allot_request *request, json_t *parameters, struct allot_error *err)
{
    if (!request->argv || !request->argv[0])
        return error_say(err, EINVAL, "the job has no command");

    auto_free char *directory =
        request->directory ? realpath(request->directory, NULL) : get_current_dir_name();
    if (!directory)
        return error_set(err, errno, "cannot find %s", request->directory ?: "the current directory");

    char *const *envp = request->envp ?: environ ?: (char *[]){NULL};
    json_t *command = json_pack("{s:o, s:o, s:o, s:o*}", "argv", array_from_vector(request->argv),
                                "environment", array_from_vector(envp), "directory", json_bytes(directory),
                                "output", json_bytes(request->output));
    return json_object_set_new(parameters, "command", command) < 0 ||
                   (request->lines &&
                    json_object_set_new(command, "lines", array_from_vector(request->lines)) < 0)
               ? error_set(err, ENOMEM, "cannot make the request")
               : 0;
}

static int convert_device_wishes(const struct allot_request *request, json_t *object, struct allot_error *err)
{
    int failed = request->spread ? json_object_set_new(object, "spread", json_true()) : 0;

    if (request->conditions)
        failed |= json_object_set_new(object, "conditions", array_from_list(request->conditions, ","));
    if (request->bitstream) {
        /* Links are left alone, since it is named after the file as the caller knows it. */
        auto_free char *directory = request->bitstream[0] == '/' ? NULL : get_current_dir_name(),
                       *path = NULL;

        if (!request->bitstream[0])
            return error_say(err, EINVAL, "the bitstream's name is empty");
        if (request->bitstream[0] != '/' && !directory)
            return error_set(err, errno, "cannot find the current directory");
        failed |= asprintf(&path, "%s%s%s", directory ?: "", directory ? "/" : "", request->bitstream) < 0 ||
                  json_object_set_new(object, "bitstream", json_bytes(path)) < 0;
    }
    return failed ? error_set(err, ENOMEM, "cannot make the request") : 0;
}

static int set_ids(json_t *object, const char *key, const uint64_t *ids)
{
    int failed = ids ? json_object_set_new(object, key, json_array()) : 0;

    for (; ids && *ids; ids++)
        failed |= json_array_append_new(json_object_get(object, key), json_integer((json_int_t)*ids));
    return failed;
}

static int set_number(json_t *object, const char *key, uint64_t value)
{
    return value ? json_object_set_new(object, key, json_integer((json_int_t)value)) : 0;
}

static int convert_plan(const struct allot_request *request, json_t *object, struct allot_error *err)
{
    if (set_ids(object, "after", request->after) ||
        set_ids(object, "after_failure", request->after_failure) ||
        set_ids(object, "after_any", request->after_any) ||
        set_number(object, "gpu_memory", request->gpu_memory_mib) ||
        set_number(object, "retries", request->retries) ||
        set_number(object, "starts_usec", request->starts_usec) ||
        (request->array && json_object_set_new(object, "array", json_bytes(request->array))) ||
        (request->terminal && json_object_set_new(object, "terminal", json_true())))
        return error_set(err, ENOMEM, "cannot make the request");
    return 0;
}

int convert_request(const struct allot_request *as_built, enum job_kind kind, json_t **ret_parameters,
                    struct allot_error *err)
{
    uint64_t random[2];
    char token[33];

    /* A program that was built with an earlier header has a shorter one. */
    struct allot_request whole = {0}, *request = &whole;
    if (as_built->size < offsetof(struct allot_request, conditions))
        return error_say(err, EINVAL, "the request was not made with ALLOT_REQUEST_INIT");
    memcpy(&whole, as_built, MIN(as_built->size, sizeof whole));
    if (getrandom(random, sizeof random, GRND_INSECURE) < 0)
        return error_set(err, errno, "cannot make a token");
    snprintf(token, sizeof token, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);

    auto_json json_t *parameters = json_pack(
        "{s:{s:s, s:o*, s:o*, s:I, s:I, s:i, s:b}}", "request", "token", token, "name",
        json_bytes(request->name), "queue", json_bytes(request->queue), "time_limit_usec",
        (json_int_t)request->time_limit_usec, "wait_timeout_usec", (json_int_t)request->wait_timeout_usec,
        "priority", request->priority, "no_borrow", request->no_borrow);
    if (!parameters)
        return error_set(err, ENOMEM, "cannot make the request");

    int r = convert_needs(request->resources, request->devices, json_object_get(parameters, "request"), err);
    if (r == 0)
        r = convert_device_wishes(request, json_object_get(parameters, "request"), err);
    if (r == 0)
        r = convert_plan(request, json_object_get(parameters, "request"), err);
    if (r == 0 && kind != JOB_LEASE && kind != JOB_HOLD)
        r = convert_command(request, parameters, err);
    if (r == 0)
        *ret_parameters = take_pointer(&parameters);
    return r;
}

static void free_vector(const char *const *vector)
{
    for (const char *const *item = vector; item && *item; item++)
        free((char *)*item);
    free((void *)vector);
}

static const char *const *vector_from_array(const json_t *array)
{
    const char **vector = calloc(json_array_size(array) + 1, sizeof *vector);

    for (size_t i = 0; vector && i < json_array_size(array); i++)
        if (!(vector[i] = json_dup_bytes(json_array_get(array, i)))) {
            free_vector(vector);
            return NULL;
        }
    return vector;
}

int convert_exit_status(const json_t *job)
{
    return json_is_integer(json_object_get(job, "exit_code")) ? (int)json_number_at(job, "exit_code")
                                                              : ALLOT_EXIT_FAILURE;
}

int convert_job(const json_t *reply, struct allot_job **ret_job, struct allot_error *err)
{
    const json_t *view = json_object_get(reply, "job");
    int state = job_state_from_name(json_text_at(view, "state"));
    if (state < 0)
        return error_say(err, EPROTO, "the daemon's reply has no job that this library understands");

    struct allot_job *job = malloc(sizeof *job);
    if (job)
        *job = (struct allot_job){
            .id = json_number_at(view, "id"),
            .state = (enum allot_state)state,
            .exit_status = job_state_is_final((enum allot_state)state) ? convert_exit_status(view) : -1,
            .reason = json_dup_bytes(json_object_get(view, "reason")) ?: strdup(""),
            .devices = vector_from_array(json_object_get(view, "devices")),
            .nodes = vector_from_array(json_object_get(reply, "nodes")),
            .environment = vector_from_array(json_object_get(reply, "environment")),
        };
    if (!job || !job->reason || !job->devices || !job->nodes || !job->environment) {
        allot_job_free(job);
        return error_set(err, ENOMEM, "cannot read the reply");
    }
    *ret_job = job;
    return 0;
}

void allot_job_free(struct allot_job *job)
{
    if (!job)
        return;
    free((char *)job->reason);
    free_vector(job->devices);
    free_vector(job->nodes);
    free_vector(job->environment);
    free(job);
}
