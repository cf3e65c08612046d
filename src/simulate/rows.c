#include "simulate/rows.h"

#include "base/buffer.h"

#include <csv.h>
#include <ctype.h>

struct reader {
    row_visitor *visit;
    void *userdata;
    struct allot_error *err;
    int result;

    size_t line;
    size_t row_line;
    struct buffer texts; /* strings */
    struct buffer cells; /* of char *, into `texts` */
};

static void take_cell(void *data, size_t size, void *userdata)
{
    struct reader *reader = userdata;
    const char *text = data;

    /* libcsv trims only outside quotes. */
    for (; size > 0 && isspace((unsigned char)*text); size--)
        text++;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    buffer_append(&reader->texts, text, size);
    buffer_append(&reader->texts, "", 1);
}

static void take_row(int terminator, void *userdata)
{
    struct reader *reader = userdata;

    STRINGS_FOREACH(text, &reader->texts)
        buffer_append(&reader->cells, &text, sizeof text);

    struct row row = {reader->row_line, (char **)(void *)reader->cells.data,
                      reader->cells.size / sizeof(char *)};
    if (reader->result == 0 && reader->texts.size > row.n_cells)
        reader->result = reader->visit(&row, reader->userdata, reader->err);
    if (reader->result >= 0)
        reader->row_line = reader->line + 1;
    reader->texts.size = reader->cells.size = 0;
}

static int reject_quote(const struct reader *reader)
{
    return error_say(reader->err, EINVAL,
                     "a double quote is out of place or never closed; quote the whole cell, and double any "
                     "quote inside it");
}

int rows_read(const char *text, char delimiter, row_visitor *visit, void *userdata, struct allot_error *err)
{
    struct reader reader = {visit, userdata, err, .row_line = 1};
    struct csv_parser parser;

    /* Strict, because a stray quote would otherwise swallow the rows after it. */
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)delimiter);

    /* A line at a time, since libcsv does not count them. */
    while (*text && reader.result == 0) {
        size_t size = strcspn(text, "\r\n");

        size += text[size] == '\r';
        size += text[size] == '\n';
        reader.line++;
        if (csv_parse(&parser, text, size, take_cell, take_row, &reader) != size)
            reader.result = reject_quote(&reader);
        text += size;
    }
    if (reader.result == 0 && csv_fini(&parser, take_cell, take_row, &reader) != 0)
        reader.result = reject_quote(&reader);

    csv_free(&parser);
    buffer_clear(&reader.texts);
    buffer_clear(&reader.cells);
    return reader.result < 0 ? error_wrap(err, reader.result, "line %zu", reader.row_line) : reader.result;
}
