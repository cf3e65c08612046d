/*
 * The output of a discovery script written for YARN's NECVEPlugin, one card to a line:
 *
 *     id=0, dev=/dev/ve0, state=ONLINE, busId=0000:65:00.0, major=243, minor=0
 */
#include "nec.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "common/sysfs.h"

#include <ctype.h>
#include <fnmatch.h>

#define SPACES " \t\r"

enum key {
    KEY_ID,
    KEY_DEV,
    KEY_STATE,
    KEY_BUS_ID,
    KEY_MAJOR,
    KEY_MINOR,
    N_KEYS
};

/* Returns whether the line has any of our keys. Other keys are ignored, as in YARN. */
static bool split_line(char *line, char *values[N_KEYS])
{
    static const char *const keys[N_KEYS] = {"id", "dev", "state", "busId", "major", "minor"};
    bool has_any = false;

    for (char *item; (item = strsep(&line, ","));) {
        const char *key = trim(strsep(&item, "="), SPACES);

        for (size_t i = 0; item && i < N_KEYS; i++)
            if (strcasecmp(key, keys[i]) == 0) {
                values[i] = trim(item, SPACES);
                has_any = true;
            }
    }
    return has_any;
}

/* -1 unless it is a number that the kernel could give a device. */
static long number_of(const char *text)
{
    if (!text || fnmatch("+([0-9])", text, FNM_EXTMATCH) != 0)
        return -1;

    long number = strtol(text, NULL, 10);
    return number <= SYSFS_LAST_MINOR ? number : -1;
}

/* As sysfs spells it, or NULL. lspci leaves out the domain. */
static const char *address_of(struct report *report, char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    const char *address = report_text(report, "%s%s", strlen(text) == strlen("65:00.0") ? "0000:" : "", text);
    return fnmatch(SYSFS_PCI_ADDRESS, address, FNM_EXTMATCH) == 0 ? address : NULL;
}

static void report_line(const struct nec *nec, char *values[N_KEYS], struct allot_device_sink *sink)
{
    auto_report struct report report = {0};
    struct allot_node node = {values[KEY_DEV] ?: ""};
    long major = number_of(values[KEY_MAJOR]), minor = number_of(values[KEY_MINOR]);

    if (!node.path[0] && minor >= 0)
        node.path = report_text(&report, "%s/ve%ld", nec->roots.dev, minor);
    /* The node's own numbers come first: the major changes between boots, and a wrong one would leave the
     * card open to all. */
    if (access(node.path, F_OK) < 0 && major > 0 && minor >= 0)
        node = (struct allot_node){node.path, 'c', (uint32_t)major, (uint32_t)minor};
    if (node.path[0])
        report_node(&report, node);
    else
        report_fault(&report, "the script gives neither its dev nor its minor");

    const char *address = values[KEY_BUS_ID] ? address_of(&report, values[KEY_BUS_ID]) : NULL;
    long slot = nec_slot_of(nec, node.path);
    nec_identify(nec, &report, address, slot >= 0 ? slot : number_of(values[KEY_ID]));
    if (values[KEY_BUS_ID] && !address)
        report_fault(&report, "the script's busId '%.40s' is not a PCI address", values[KEY_BUS_ID]);
    if (!values[KEY_STATE] || strcasecmp(values[KEY_STATE], "ONLINE") != 0)
        report_fault(&report, "the script gives its state as '%.40s'", values[KEY_STATE] ?: "");
    report_send(&report, sink);
}

int nec_discover_script(const struct nec *nec, struct allot_device_sink *sink, struct allot_error *err)
{
    const char *output;
    int r = nec->host->run(nec->host, (const char *const[]){nec->script, NULL}, NULL, &output, err);
    if (r < 0)
        return r;
    output += byte_order_mark_length(output);

    auto_free char *copy = must(strdup(output));
    for (char *end = copy; (end = strchr(end, '\r')); end++)
        *end = end[1] == '\n' ? ' ' : '\n';

    size_t n_cards = 0, number = 1;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")); number++) {
        char *values[N_KEYS] = {0};

        if (line[strspn(line, SPACES)] == '#' || !split_line(line, values))
            continue;
        if (number_of(values[KEY_ID]) < 0)
            return nec->host->fail(err, EBADMSG, "line %zu from %s needs a number as its id", number,
                                   nec->script);
        report_line(nec, values, sink);
        n_cards++;
    }
    if (n_cards > 0)
        return 0;

    output += strspn(output, SPACES "\n");
    if (*output)
        return nec->host->fail(err, EBADMSG,
                               "%s printed no line like 'id=0, dev=/dev/ve0, state=ONLINE': %.*s",
                               nec->script, (int)strcspn(output, "\r\n"), output);
    return nec->host->fail(err, ENODEV, "%s lists no Vector Engine", nec->script);
}
