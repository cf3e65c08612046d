#include "cli/table.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/names.h"
#include "base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>

struct table table_new(const char *const *headings)
{
    setlocale(LC_CTYPE, "");

    struct table table = {must(scols_new_table())};
    scols_table_enable_noheadings(table.columns, !headings[0][0]);
    /* Its own escaping would double the backslashes of ours. */
    scols_table_enable_noencoding(table.columns, true);
    scols_table_set_column_separator(table.columns, "  ");
    for (; *headings; headings++) {
        int flags = **headings == '>' ? SCOLS_FL_RIGHT : **headings == '~' ? SCOLS_FL_TRUNC : 0;
        must(scols_table_new_column(table.columns, *headings + (flags != 0), 0, flags));
    }
    return table;
}

void table_add(struct table *table, const char *format, ...)
{
    auto_buffer struct buffer printable = {0};
    auto_free char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        must(NULL);
    va_end(arguments);
    text_append_printable(&printable, text);

    size_t column = table->next_cell++ % scols_table_get_ncols(table->columns);
    if (column == 0)
        table->row = must(scols_table_new_line(table->columns, NULL));
    scols_line_set_data(table->row, column, buffer_text(&printable));
}

void table_add_bytes(struct table *table, const json_t *string)
{
    auto_free char *bytes = json_dup_bytes(string);

    table_add(table, "%s", bytes ?: "-");
}

void table_print(struct table *table)
{
    scols_print_table(table->columns);
    scols_unref_table(table->columns);
}

void print_json(const json_t *json, bool on_one_line)
{
    auto_free char *text = must(json_dumps(json, JSON_ENSURE_ASCII | (on_one_line ? 0 : JSON_INDENT(2))));

    fputs(text, stdout);
    if (!on_one_line)
        putchar('\n');
}

const char *user_name(uint64_t uid)
{
    struct known_user {
        uint64_t uid;
        char *name;
        bool is_settled; /* or the name service was not answering */
    };
    static struct buffer known;

    VECTOR_FOREACH(struct known_user, user, &known) {
        if (user->uid != uid)
            continue;
        if (!user->is_settled) {
            auto_free char *name = nullptr;

            user->is_settled = names_describe((uint32_t)uid, false, &name);
            text_assign(&user->name, name);
        }
        return user->name;
    }

    struct known_user user = {uid};
    user.is_settled = names_describe((uint32_t)uid, false, &user.name);
    buffer_append(&known, &user, sizeof user);
    return user.name;
}
