/* allot topology: the NUMA nodes with their devices, and the link between each pair. */
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "model/resource.h"

#include <allot/plugin.h>
#include <inttypes.h>

/* A wider matrix fits no terminal. */
#define MATRIX_MAX 16

static const struct {
    unsigned score;
    const char *label;
    const char *meaning;
} kinds[] = {
    {ALLOT_LINK_DIRECT, "NV#", "# NVLinks; XGMI# or LINK# for other vendors' direct links"},
    {ALLOT_LINK_BOARD, "PSB", "the same board"},
    {ALLOT_LINK_SWITCH, "PIX", "one PCIe switch"},
    {ALLOT_LINK_SWITCHES, "PXB", "several PCIe switches"},
    {ALLOT_LINK_HOST_BRIDGE, "PHB", "a host bridge"},
    {ALLOT_LINK_NODE, "NODE", "the host bridges of one NUMA node"},
    {ALLOT_LINK_SYSTEM, "SYS", "across NUMA nodes"},
};

static const char *attribute(const json_t *device, const char *name)
{
    return json_text_at(json_object_get(device, "attributes"), name);
}

static uint64_t link_score(const json_t *device, const json_t *other)
{
    return json_number_at(json_object_get(device, "links"), json_text_at(other, "id"));
}

/* Notes its kind in `used`, for the legend. */
static struct short_text link_label(const json_t *device, uint64_t score, bool used[ELEMENTS(kinds)])
{
    const char *vendor = attribute(device, "vendor");
    struct short_text label = {"-"};

    if (score > 0)
        snprintf(label.text, sizeof label.text, "%" PRIu64, score);
    if (score > 0 && score % ALLOT_LINK_DIRECT == 0) {
        used[0] = true;
        snprintf(label.text, sizeof label.text, "%s%" PRIu64,
                 strcmp(vendor, "amd") == 0                  ? "XGMI"
                 : !*vendor || strcmp(vendor, "nvidia") == 0 ? "NV"
                                                             : "LINK",
                 score / ALLOT_LINK_DIRECT);
    }
    for (size_t i = 1; i < ELEMENTS(kinds); i++)
        if (kinds[i].score == score) {
            used[i] = true;
            snprintf(label.text, sizeof label.text, "%s", kinds[i].label);
        }
    return label;
}

/* `node` is NULL for the devices whose node is not known. */
static void draw_node(const json_t *node, const json_t *devices)
{
    auto_json json_t *members = json_array();
    json_t *device;
    size_t i;

    json_array_foreach(devices, i, device)
        if (node ? json_equal(json_object_get(device, "numa_node"), json_object_get(node, "id"))
                 : !json_object_get(device, "numa_node"))
            json_array_append(members, device);
    if (node)
        printf("NUMA node %" PRIu64 ": CPUs %s, %s\n", json_number_at(node, "id"), json_text_at(node, "cpus"),
               format_memory(json_number_at(node, "memory")).text);
    else if (json_array_size(members) > 0)
        puts("No known NUMA node");

    struct table table = table_new((const char *[]){"", "", "", "~", NULL});
    json_array_foreach(members, i, device) {
        table_add(&table, "%s- %s", i + 1 < json_array_size(members) ? "|" : "`",
                  json_text_at(device, "name"));
        table_add_bytes(&table, json_object_get(device, "state"));
        table_add(&table, "%s", attribute(device, "pci"));
        table_add(&table, "%s%s%s", attribute(device, "model"), *attribute(device, "partition") ? " " : "",
                  attribute(device, "partition"));
    }
    table_print(&table);
}

static void draw_matrix(const json_t *devices, bool used[ELEMENTS(kinds)])
{
    const char *headings[MATRIX_MAX + 2] = {" "};
    char names[MATRIX_MAX][160];
    json_t *device, *other;
    size_t i, j;

    /* With a space first, a name cannot be taken for a heading's mark. */
    json_array_foreach(devices, i, device) {
        snprintf(names[i], sizeof names[i], " %s", json_text_at(device, "name"));
        headings[i + 1] = names[i];
    }

    struct table table = table_new(headings);
    json_array_foreach(devices, i, device) {
        table_add_bytes(&table, json_object_get(device, "name"));
        json_array_foreach(devices, j, other)
            table_add(&table, " %s", i == j ? "X" : link_label(device, link_score(device, other), used).text);
    }
    table_print(&table);
}

static void list_best_links(const json_t *devices, bool used[ELEMENTS(kinds)])
{
    struct table table = table_new((const char *[]){"DEVICE", "BEST LINK", "~TO", NULL});
    json_t *device, *other;
    size_t i, j;

    json_array_foreach(devices, i, device) {
        auto_buffer struct buffer peers = {0};
        uint64_t best = 1;

        json_array_foreach(devices, j, other) {
            uint64_t score = link_score(device, other);

            if (score > best)
                buffer_clear(&peers);
            if (score >= best) {
                best = score;
                buffer_printf(&peers, "%s%s", peers.size ? "," : "", json_text_at(other, "name"));
            }
        }
        table_add_bytes(&table, json_object_get(device, "name"));
        table_add(&table, "%s", link_label(device, best, used).text);
        table_add(&table, "%s", buffer_text(&peers));
    }
    table_print(&table);
}

static int draw_topology(struct cli *cli)
{
    auto_json json_t *reply = NULL, *linked = json_array();
    int as_json = cli_fetch_listing(cli, "GetTopology", &reply);
    if (as_json > 0)
        print_json(reply, false);
    if (as_json != 0)
        return as_json < 0 ? as_json : 0;

    const json_t *nodes = json_object_get(reply, "numa_nodes"), *devices = json_object_get(reply, "devices");
    for (size_t i = 0; i <= json_array_size(nodes); i++)
        draw_node(json_array_get(nodes, i), devices);
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (json_object_size(json_object_get(json_array_get(devices, i), "links")) > 0)
            json_array_append(linked, json_array_get(devices, i));
    if (json_array_size(linked) == 0)
        return 0;

    bool used[ELEMENTS(kinds)] = {0};
    putchar('\n');
    (json_array_size(linked) <= MATRIX_MAX ? draw_matrix : list_best_links)(linked, used);
    putchar('\n');
    for (size_t i = 0; i < ELEMENTS(kinds); i++)
        if (used[i])
            printf("%-6s %3u%s  %s\n", kinds[i].label, kinds[i].score, i == 0 ? " each" : "     ",
                   kinds[i].meaning);
    return 0;
}

const struct command command_topology = {
    "topology",
    draw_topology,
    "Draw the NUMA nodes, their devices, and the links between those",
    "Usage: allot topology [--json]\n\n"
    "A job gets the free devices whose links score highest together, or lowest with --spread.\n"
    "Past 16 devices, only each one's best links are listed; --json has them all.\n",
};
