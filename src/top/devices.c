#include "base/cleanup.h"
#include "cli/table.h"
#include "top/panels.h"

#include <inttypes.h>

#define HOT_CELSIUS 80
#define NEARLY_FULL 0.9

enum {
    NAME,
    MODEL,
    STATE,
    USE,
    USE_BAR,
    MEMORY,
    MEMORY_BAR,
    TEMPERATURE,
    POWER,
    HOLDERS
};

static const struct column columns[] = {
    [NAME] = {"DEVICE", .least = 10, .most = 40},
    [MODEL] = {"MODEL", .least = 12, .most = 32, .spare = 5},
    [STATE] = {"STATE"},
    [USE] = {" USE", true},
    [USE_BAR] = {"", .least = 5, .most = 20, .spare = 3},
    [MEMORY] = {"MEMORY", true, .spare = 1},
    [MEMORY_BAR] = {"", .least = 5, .most = 20, .spare = 4},
    [TEMPERATURE] = {"TEMP", true, .spare = 2},
    [POWER] = {"POWER", true, .spare = 2},
    [HOLDERS] = {"HELD BY", .least = 24},
};

static enum style state_style(const json_t *device)
{
    static const struct {
        const char *state;
        enum style style;
    } styles[] = {{"free", STYLE_GOOD},
                  {"busy", STYLE_ACTIVE},
                  {"occupied", STYLE_SPECIAL},
                  {"fenced", STYLE_BAD},
                  {"offline", STYLE_BAD}};

    for (size_t i = 0; i < ELEMENTS(styles); i++)
        if (json_text_is(device, "state", styles[i].state))
            return styles[i].style;
    return STYLE_WARNING;
}

static void add_reading(struct cell *cell, enum style style, const json_t *reading, const char *unit)
{
    if (reading)
        line_add(&cell->text, style, "%.0f%s", json_number_value(reading), unit);
    else
        line_add(&cell->text, STYLE_FAINT, "-");
}

static void set_gauge(struct cell *cell, enum style style, double fraction)
{
    cell->bar[0] = (struct bar_part){fraction, style, GLYPH_FULL};
    cell->bar[1] = (struct bar_part){1, STYLE_FAINT, GLYPH_EMPTY};
}

static void add_readings(struct cell *cells, const json_t *device)
{
    const json_t *readings = json_object_get(device, "readings"),
                 *use = json_object_get(readings, "utilization"),
                 *memory = json_object_get(readings, "memory_used"),
                 *temperature = json_object_get(readings, "temperature");
    double used_gib = json_number_value(memory) / 1024,
           total_gib = strtod(json_text_at(json_object_get(device, "attributes"), "memory"), NULL) / 1024;

    add_reading(&cells[USE], STYLE_PLAIN, use, "%");
    if (use)
        set_gauge(&cells[USE_BAR], STYLE_GOOD, json_number_value(use) / 100);

    line_add(&cells[MEMORY].text, memory ? STYLE_PLAIN : STYLE_FAINT, memory ? "%.1f" : "-", used_gib);
    if (total_gib > 0)
        line_add(&cells[MEMORY].text, STYLE_FAINT, total_gib < 10 ? "/%.2g" : "/%.0f", total_gib);
    if (memory || total_gib > 0)
        line_add(&cells[MEMORY].text, STYLE_FAINT, "Gi");
    /* A driver keeps a little for itself, which should not make an empty card look used. */
    if (memory && total_gib > 0)
        set_gauge(&cells[MEMORY_BAR], used_gib > NEARLY_FULL * total_gib ? STYLE_WARNING : STYLE_ACTIVE,
                  used_gib < total_gib / 100 ? 0 : used_gib / total_gib);

    add_reading(&cells[TEMPERATURE], json_number_value(temperature) >= HOT_CELSIUS ? STYLE_BAD : STYLE_PLAIN,
                temperature, glyph("°C", "C"));
    add_reading(&cells[POWER], STYLE_PLAIN, json_object_get(readings, "power"), "W");
}

static void add_holders(struct line *line, const json_t *device)
{
    size_t i;
    json_t *item;

    json_array_foreach(json_object_get(device, "jobs"), i, item) {
        double share = json_number_value(json_array_get(json_object_get(device, "shares"), i));
        json_int_t uid = json_integer_value(json_array_get(json_object_get(device, "uids"), i));

        line_separate(line, ", ");
        line_add(line, STYLE_STRONG, "%s", user_name((uint64_t)uid));
        line_add(line, STYLE_PLAIN, " #%lld", json_integer_value(item));
        if (share < 1)
            line_add(line, STYLE_ACTIVE, " %g%%", 100 * share);
    }
    json_array_foreach(json_object_get(device, "outsiders"), i, item) {
        line_separate(line, ", ");
        line_add(line, STYLE_SPECIAL, "%s%s ", i ? "" : "outside: ", user_name(json_number_at(item, "uid")));
        line_add_bytes(line, STYLE_SPECIAL, json_object_get(item, "name"));
        line_add(line, STYLE_FAINT, " (pid %" PRIu64 ")", json_number_at(item, "pid"));
    }
}

static void add_notes(struct line *line, const json_t *device)
{
    const json_t *bitstream = json_object_get(device, "bitstream"),
                 *booking = json_array_get(json_object_get(device, "bookings"), 0);

    /* An occupied device's reason only names its outsiders again. */
    if (*json_text_at(device, "reason") && !json_text_is(device, "state", "occupied")) {
        line_separate(line, "; ");
        line_add_bytes(line, state_style(device), json_object_get(device, "reason"));
    }
    if (json_is_object(bitstream)) {
        line_separate(line, "; ");
        line_add(line, STYLE_FAINT, "bitstream ");
        line_add_bytes(line, STYLE_PLAIN, json_object_get(bitstream, "name"));
    }
    if (*json_text_at(device, "pool")) {
        line_separate(line, "; ");
        line_add(line, STYLE_FAINT, "pool %s", json_text_at(device, "pool"));
    }
    if (booking) {
        line_separate(line, "; ");
        line_add(line, STYLE_WARNING, "booked by %s for %s", user_name(json_number_at(booking, "uid")),
                 format_date(json_number_at(booking, "starts_usec")).text);
    }
}

struct grid panel_devices(const struct snapshot *snapshot)
{
    struct grid grid = {columns, ELEMENTS(columns), .if_empty = "No devices were found; see 'allot info'."};
    size_t i;
    json_t *device;

    json_array_foreach(snapshot_list(snapshot, REPLY_DEVICES, "devices"), i, device) {
        const json_t *attributes = json_object_get(device, "attributes");
        struct cell *cells = grid_add_row(&grid);

        line_add_bytes(&cells[NAME].text, STYLE_STRONG, json_object_get(device, "name"));
        line_add_bytes(&cells[MODEL].text, STYLE_FAINT,
                       json_object_get(attributes, "partition") ?: json_object_get(attributes, "model"));
        line_add_bytes(&cells[STATE].text, state_style(device), json_object_get(device, "state"));
        add_readings(cells, device);
        add_holders(&cells[HOLDERS].text, device);
        add_notes(&cells[HOLDERS].text, device);
    }
    return grid;
}
