#include "cli/cells.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "model/resource.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=%@:,./"

void job_add_user(json_t *job)
{
    json_object_set_new(job, "user", json_bytes(user_name(json_number_at(job, "uid"))));
}

void cell_command(struct table *table, const json_t *job)
{
    auto_buffer struct buffer words = {0}, line = {0};

    if (strcmp(json_text_at(job, "kind"), "hold") == 0)
        buffer_printf(&line, "(hold)");
    else
        json_to_strings(json_object_get(job, "command"), &words);
    STRINGS_FOREACH(word, &words) {
        bool is_plain = *word && !word[strspn(word, SHELL_SAFE)];

        buffer_printf(&line, "%s%s", line.size ? " " : "", is_plain ? word : "'");
        for (const char *rest = word; !is_plain;) {
            size_t length = strcspn(rest, "'");

            buffer_append(&line, rest, length);
            buffer_printf(&line, rest[length] ? "'\\''" : "'");
            if (!rest[length])
                break;
            rest += length + 1;
        }
    }
    table_add(table, "%s", line.size ? line.data : "(lease)");
}

void cell_resources(struct table *table, const json_t *job)
{
    auto_buffer struct buffer line = {0};
    const char *name;
    json_t *amount, *share = json_object_get(job, "share");

    json_object_foreach(json_object_get(job, "resources"), name, amount)
        buffer_printf(&line, "%s%s=%s", line.size ? "," : "", name,
                      format_used(name, share && strcmp(name, RESOURCE_GPU) == 0 ? share : amount).text);
    table_add(table, "%s", line.size ? line.data : "-");
}

void cell_list(struct table *table, const json_t *list, const json_t *names)
{
    auto_buffer struct buffer line = {0};

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *id = json_string_value(item);

        if (id)
            buffer_printf(&line, "%s%s", i ? "," : "", json_string_value(json_object_get(names, id)) ?: id);
        else
            buffer_printf(&line, "%s%lld", i ? " " : "", json_integer_value(item));
    }
    table_add(table, "%s", line.size ? line.data : "-");
}

struct short_text job_elapsed(const json_t *job)
{
    return format_duration(
        usec_between(json_number_at(job, "started_usec") ?: json_number_at(job, "submitted_usec"),
                     json_number_at(job, "ended_usec") ?: date_usec()));
}

struct short_text format_used(const char *resource, const json_t *amount)
{
    struct short_text result;

    if (!json_is_real(amount))
        return format_amount(resource, (uint64_t)json_integer_value(amount));
    snprintf(result.text, sizeof result.text, "%.10g", json_real_value(amount));
    return result;
}
