/* Cells are told apart by white space alone, since tabs rarely survive a paste. Lines before the header, and
 * later ones that are not a GPU's row (NICs, legends, a prompt), are passed over. */
#include "matrix.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#include <allot/plugin.h>
#include <fcntl.h>

#define FILE_MAX_MIB 16

struct reader {
    struct matrix *matrix;
    char **cells; /* of the current line */
    size_t n_cells;
    size_t n_links; /* the header's columns of GPUs and NICs; 0 until it is found */
    bool has_cpus, has_numa, has_gpu_numa;
    size_t n_rows;
};

/* Ends every line in LF. Blanks a byte order mark, no-break spaces, and the header's underlining, whose ESC a
 * paste may have lost.
 */
static void tidy(char *text)
{
    static const char *const marks[] = {"\xEF\xBB\xBF", "\xC2\xA0", "^[", "\x1B"};

    for (char *at = text; *at; at++) {
        size_t digits = *at == '[' ? strspn(at + 1, "0123456789;") : 0;

        if (*at == '\r' && at[1] != '\n')
            *at = '\n';
        if (*at == '[' && (at[1 + digits] == 'm' || at[1 + digits] == 'M'))
            memset(at, ' ', digits + 2);
        for (size_t i = 0; i < ELEMENTS(marks); i++)
            if (*at == marks[i][0] && strncmp(at, marks[i], strlen(marks[i])) == 0)
                memset(at, ' ', strlen(marks[i]));
    }
}

/* The number in a cell such as "GPU3" or "NV12", or -1. */
static long number_after(const char *prefix, const char *cell)
{
    size_t length = strlen(prefix);

    if (strncasecmp(cell, prefix, length) != 0)
        return -1;
    cell += length;
    return *cell && !cell[strspn(cell, "0123456789")] ? strtol(cell, NULL, 10) : -1;
}

/* 0 for "X", and -1 for what is not a link. */
static int score_of(const char *cell)
{
    static const struct {
        const char *name;
        int score;
    } links[] = {{"X", 0},
                 {"SYS", ALLOT_LINK_SYSTEM},
                 {"SOC", ALLOT_LINK_SYSTEM},
                 {"NODE", ALLOT_LINK_NODE},
                 {"PHB", ALLOT_LINK_HOST_BRIDGE},
                 {"PXB", ALLOT_LINK_SWITCHES},
                 {"PIX", ALLOT_LINK_SWITCH},
                 {"PSB", ALLOT_LINK_BOARD}};
    long n_nvlinks = number_after("NV", cell);

    if (n_nvlinks > 0 && n_nvlinks <= UINT16_MAX / ALLOT_LINK_DIRECT)
        return (int)n_nvlinks * ALLOT_LINK_DIRECT;
    for (size_t i = 0; i < ELEMENTS(links); i++)
        if (strcasecmp(cell, links[i].name) == 0)
            return links[i].score;
    return -1;
}

static bool is_number(const char *cell)
{
    return number_after("", cell) >= 0;
}

/* As in "0-19,40-59". */
static bool is_list(const char *cell)
{
    for (char before = ',';; before = *cell++) {
        size_t digits = strspn(cell, "0123456789");

        cell += digits;
        if (digits == 0 || !*cell)
            return digits > 0;
        if (*cell != ',' && (*cell != '-' || before == '-'))
            return false;
    }
}

/* Steps over a title of several words, if it comes next. */
static bool take_title(const struct reader *reader, size_t *at, const char *const *words)
{
    size_t end = *at;

    for (; *words; words++, end++)
        if (end == reader->n_cells || strcasecmp(reader->cells[end], *words) != 0)
            return false;
    *at = end;
    return true;
}

static int read_header(struct reader *reader, struct allot_error *err)
{
    size_t at = 0, n_gpus = 0;

    if (reader->n_cells > 1 && score_of(reader->cells[1]) == 0)
        return error_say(err, EINVAL, "the header, which names the columns, is missing above this row");
    while (at < reader->n_cells) {
        if (take_title(reader, &at, (const char *const[]){"CPU", "Affinity", NULL})) {
            reader->has_cpus = true;
        } else if (take_title(reader, &at, (const char *const[]){"NUMA", "Affinity", NULL})) {
            reader->has_numa = true;
        } else if (take_title(reader, &at, (const char *const[]){"GPU", "NUMA", "ID", NULL})) {
            reader->has_gpu_numa = true;
        } else {
            long gpu = number_after("GPU", reader->cells[at]);

            if (at != reader->n_links || (gpu >= 0 && ((size_t)gpu != at || at != n_gpus)))
                return error_say(err, EINVAL, "the column '%.40s' is out of place", reader->cells[at]);
            n_gpus += gpu >= 0;
            reader->n_links = ++at;
        }
    }
    if (n_gpus != reader->matrix->n_gpus)
        return error_say(err, EINVAL, "the number of GPUs is %zu here, but %zu in the config", n_gpus,
                         reader->matrix->n_gpus);
    return 0;
}

static int read_links(struct reader *reader, struct allot_error *err)
{
    size_t n = reader->matrix->n_gpus, row = reader->n_rows;
    uint16_t *scores = reader->matrix->scores;

    for (size_t column = 0; column < reader->n_links; column++) {
        const char *cell = column + 1 < reader->n_cells ? reader->cells[column + 1] : NULL;

        if (!cell || is_list(cell))
            return error_say(err, EINVAL, "GPU%zu's row ends after %zu of its %zu links", row, column,
                             reader->n_links);
        int score = score_of(cell);
        if (score < 0)
            return error_say(
                err, EINVAL,
                "unknown link '%.40s'; the links are NV1, NV2, ..., PSB, PIX, PXB, PHB, NODE, SYS and SOC",
                cell);
        if ((score == 0) != (column == row))
            return error_say(err, EINVAL, "GPU%zu's row must have X in its own column, and in no other", row);
        if (column < row && score != scores[column * n + row])
            return error_say(err, EINVAL, "GPU%zu's link to GPU%zu is %s, but GPU%zu's row says otherwise",
                             row, column, cell, column);
        if (column < n)
            scores[row * n + column] = (uint16_t)score;
    }
    return 0;
}

static int read_affinities(struct reader *reader, struct allot_error *err)
{
    char **cells = reader->cells + 1 + reader->n_links;
    size_t n_cells = reader->n_cells - 1 - reader->n_links;
    struct matrix_gpu *gpu = &reader->matrix->gpus[reader->n_rows];

    if (n_cells > (size_t)reader->has_cpus + reader->has_numa + reader->has_gpu_numa)
        return error_say(err, EINVAL, "GPU%zu's row has more cells than the header", reader->n_rows);
    for (size_t i = 0; i < n_cells; i++)
        if (!is_list(cells[i]) && strcasecmp(cells[i], "N/A") != 0)
            return error_say(err, EINVAL, "'%.40s' is not an affinity, such as 0-15 or N/A", cells[i]);

    /* nvidia-smi leaves an affinity empty if it does not know it. Where only one is given, a lone number is
     * a NUMA node. A list of nodes says that no one node is nearest. */
    n_cells -= n_cells > 0 && reader->has_gpu_numa;
    if (n_cells == 0)
        return 0;
    if (reader->has_numa && is_number(cells[n_cells - 1]))
        gpu->numa = cells[n_cells - 1];
    if (reader->has_cpus && (n_cells == 2 || !gpu->numa) && is_list(cells[0]))
        gpu->cpus = cells[0];
    return 0;
}

static int read_line(struct reader *reader, char *line, struct allot_error *err)
{
    auto_buffer struct buffer cells = {0};

    for (char *cell; (cell = strsep(&line, " \t\r"));)
        if (*cell)
            buffer_append(&cells, &cell, sizeof cell);
    reader->cells = (char **)(void *)cells.data;
    reader->n_cells = cells.size / sizeof(char *);

    long gpu = reader->cells ? number_after("GPU", reader->cells[0]) : -1;
    if (gpu < 0)
        return 0;
    if (reader->n_links == 0)
        return read_header(reader, err);
    if (reader->n_rows == reader->matrix->n_gpus)
        return error_say(err, EINVAL, "a row for GPU%ld follows the last GPU's", gpu);
    if ((size_t)gpu != reader->n_rows)
        return error_say(err, EINVAL, "GPU%zu's row should come next, not GPU%ld's", reader->n_rows, gpu);

    int r = read_links(reader, err);
    if (r == 0)
        r = read_affinities(reader, err);
    reader->n_rows++;
    return r;
}

int matrix_read(const char *path, size_t n_gpus, struct matrix *matrix, struct allot_error *err)
{
    *matrix = (struct matrix){n_gpus, must_calloc(n_gpus + 1, sizeof *matrix->gpus),
                              must_calloc(n_gpus * n_gpus + 1, sizeof *matrix->scores)};

    int r = file_read(AT_FDCWD, path, FILE_MAX_MIB << 20, &matrix->text);
    if (r == -EFBIG)
        return error_say(err, r, "%s is larger than the limit of %d MiB", path, FILE_MAX_MIB);
    if (r < 0)
        return error_set(err, r, "cannot read %s", path);
    if (strlen(buffer_text(&matrix->text)) != matrix->text.size)
        return error_say(err, EINVAL, "%s is not plain text; save it as UTF-8", path);

    struct reader reader = {matrix};
    char *rest = matrix->text.data;
    size_t last_line = 0; /* that was part of the matrix */

    if (rest)
        tidy(rest);
    for (size_t line = 1; rest; line++) {
        size_t progress = reader.n_links + reader.n_rows;

        r = read_line(&reader, strsep(&rest, "\n"), err);
        if (r < 0)
            return error_wrap(err, r, "%s:%zu", path, line);
        last_line = reader.n_links + reader.n_rows > progress ? line : last_line;
    }
    if (reader.n_links == 0)
        return error_say(err, EINVAL, "%s is not the output of nvidia-smi topo -m: no line starts with GPU0",
                         path);
    if (reader.n_rows < n_gpus)
        return error_say(err, EINVAL, "%s:%zu: GPU%zu's row is missing", path, last_line + 1, reader.n_rows);
    return 0;
}

void matrix_done(struct matrix *matrix)
{
    free(matrix->gpus);
    free(matrix->scores);
    buffer_clear(&matrix->text);
}
