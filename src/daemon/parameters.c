#include "daemon/parameters.h"

#include "base/clock.h"

#include <inttypes.h>

static bool read_value(json_t *json, const struct parameter *parameter)
{
    uint64_t limit = parameter->type == PARAMETER_DURATION ? DURATION_MAX_USEC : INT64_MAX;

    switch (parameter->type) {
    case PARAMETER_NUMBER:
    case PARAMETER_DURATION:
        *(uint64_t *)parameter->value = (uint64_t)json_integer_value(json);
        return json_is_integer(json) && (uint64_t)json_integer_value(json) <= limit;
    case PARAMETER_PRIORITY:
        *(int *)parameter->value = (int)json_integer_value(json);
        return json_is_integer(json) && json_integer_value(json) >= -PRIORITY_MAX &&
               json_integer_value(json) <= PRIORITY_MAX;
    case PARAMETER_REAL:
        *(double *)parameter->value = json_number_value(json);
        return json_number_value(json) > 0;
    case PARAMETER_NUMBERS:
        for (size_t i = 0; i < json_array_size(json); i++) {
            uint64_t number;
            if (!read_value(json_array_get(json, i),
                            &(struct parameter){.type = PARAMETER_NUMBER, .value = &number}))
                return false;
            buffer_append(parameter->value, &number, sizeof number);
        }
        return json_is_array(json);
    case PARAMETER_BOOLEAN:
        *(bool *)parameter->value = json_is_true(json);
        return json_is_boolean(json);
    case PARAMETER_BYTES:
        return (*(char **)parameter->value = json_dup_bytes(json)) != NULL;
    case PARAMETER_STRINGS:
        return json_to_strings(json, parameter->value) == 0;
    case PARAMETER_OBJECT:
        *(json_t **)parameter->value = json;
        return json_is_object(json);
    }
    return false;
}

int parameters_read(json_t *object, const struct parameter *parameters, struct allot_error *err)
{
    static const char *const expected[] = {
        [PARAMETER_NUMBER] = "an integer of 0 or more",
        [PARAMETER_DURATION] = "from 0 to ten years, in microseconds",
        [PARAMETER_PRIORITY] = "from -1000 to 1000",
        [PARAMETER_REAL] = "a number above 0",
        [PARAMETER_NUMBERS] = "an array of integers of 0 or more",
        [PARAMETER_BOOLEAN] = "true or false",
        [PARAMETER_BYTES] = "a string, with U+0000 only before two hex digits",
        [PARAMETER_STRINGS] = "an array of strings, with U+0000 only before two hex digits",
        [PARAMETER_OBJECT] = "an object",
    };
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value) {
        const struct parameter *parameter = parameters;

        while (parameter->name && strcmp(parameter->name, name) != 0)
            parameter++;
        if (!parameter->name)
            return error_say(err, EINVAL, "unknown parameter '%s'", name);
        if (!json_is_null(value) && !read_value(value, parameter))
            return error_say(err, EINVAL, "'%s' must be %s", name, expected[parameter->type]);
    }
    for (; parameters->name; parameters++)
        if (parameters->required && json_is_null(json_object_get(object, parameters->name) ?: json_null()))
            return error_say(err, EINVAL, "'%s' is missing", parameters->name);
    return 0;
}

static int read_amounts(json_t *resources, struct amounts *amounts, struct allot_error *err)
{
    const char *name;
    json_t *amount;

    json_object_foreach(resources, name, amount) {
        int r = json_is_integer(amount)
                    ? amounts_add(amounts, name, (uint64_t)json_integer_value(amount), err)
                    : error_say(err, EINVAL, "the amount of %s must be an integer", name);
        if (r < 0)
            return r;
    }
    return 0;
}

static int lacks_resource(const struct machine *machine, const struct named_amount *wanted,
                          struct allot_error *err)
{
    struct supply supply[RESOURCES_MAX];
    auto_buffer struct buffer names = {0};

    machine_supply(machine, supply);
    for (size_t i = 0; i < machine->n_resources; i++)
        if (supply[i].total > 0 && !resource_pool(&machine->resources[i]))
            buffer_printf(&names, "%s%s", names.size ? ", " : "", machine->resources[i].name);
    return error_say(err, ERANGE, "the job asks for %" PRIu64 " %s, but this machine has 0; it has %s",
                     wanted->amount, wanted->name, buffer_text(&names));
}

static int add_pins(const struct machine *machine, const struct buffer *devices, struct request *request,
                    struct allot_error *err)
{
    if (strings_count(devices) > DEVICES_MAX)
        return error_say(err, EINVAL, "more devices are named than the limit of %d", DEVICES_MAX);

    STRINGS_FOREACH(name, devices) {
        const struct device *device = machine_find_device(machine, name);
        if (!device)
            return error_say(err, ERANGE, "this machine has no device '%s'; see 'allot devices'", name);
        if (!strings_contain(&request->pins, device->id))
            strings_add(&request->pins, device->id);
    }
    return 0;
}

int parameters_amend_request(const struct machine *machine, json_t *resources, const struct buffer *devices,
                             struct request *request, struct allot_error *err)
{
    struct amounts amounts = {.count = 0};
    bool is_named[RESOURCES_MAX] = {0}, has_device = false;

    int r = read_amounts(resources, &amounts, err);
    if (r == 0 && devices)
        r = add_pins(machine, devices, request, err);
    if (r < 0)
        return r;

    for (const struct named_amount *item = amounts.items; item < amounts.items + amounts.count; item++) {
        int resource = machine_find_resource(machine, item->name);
        if (resource < 0 && item->amount > 0)
            return lacks_resource(machine, item, err);
        if (resource >= 0) {
            request_set_amount(request, (size_t)resource, item->amount * machine->resources[resource].unit);
            is_named[resource] = true;
        }
    }

    for (size_t i = 0; i < machine->n_resources; i++) {
        uint64_t pinned = request_pinned(request, machine, i), unit = machine->resources[i].unit;
        uint64_t count = (request_amount(request, i) + unit - 1) / unit;

        if (pinned > count && is_named[i])
            return error_say(err, EINVAL, "the job asks for %" PRIu64 " %s, but names %" PRIu64, count,
                             machine->resources[i].name, pinned);
        if (pinned > count)
            request_set_amount(request, i, pinned * unit);
        has_device |= machine->resources[i].of_devices && request_amount(request, i) > 0;
    }

    if (is_named[VCORES_INDEX]) {
        request->implied_vcore = false;
    } else if (request->implied_vcore || request_amount(request, VCORES_INDEX) == 0) {
        request->implied_vcore = !has_device;
        request_set_amount(request, VCORES_INDEX, !has_device);
    }
    return 0;
}
