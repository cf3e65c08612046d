/* A card's section opens with its alias on a line of its own, between dashes in older versions. A table then
 * has one row, "PHYSICAL_NAME STATUS INFORMATION", whose information goes on over further lines. */
#include "aocl/diagnose.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "common/sysfs.h"

#include <fnmatch.h>

#define SET(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)

enum place {
    OUTSIDE,
    BEFORE_TABLE,
    BEFORE_ROW,
    AFTER_ROW
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static struct card *start_card(struct buffer *cards, const char *alias)
{
    struct card card = {.fault = "`aocl diagnose` gives no status for it"};

    VECTOR_FOREACH(const struct card, known, cards)
        if (strcmp(known->alias, alias) == 0)
            return NULL;
    SET(card.alias, "%s", alias);
    buffer_append(cards, &card, sizeof card);
    return (struct card *)(void *)(cards->data + cards->size) - 1;
}

/* Cards under OPAE have no node of their name. It ends in their port's numbers instead: 12 bits of major,
 * then 20 of minor. */
static void read_numbers(struct card *card)
{
    if (!matches("@(ofs|pac|pac_a10|pac_s10)_+([0-9a-f])", card->physical_name))
        return;

    unsigned long long numbers = strtoull(strrchr(card->physical_name, '_') + 1, NULL, 16);
    if (numbers <= UINT32_MAX) {
        card->major = (uint32_t)(numbers >> 20);
        card->minor = numbers & SYSFS_LAST_MINOR;
    }
}

static bool read_row(struct card *card, char *row)
{
    static const char *const statuses[] = {"Passed", "Failed", "Uninitialized"};
    char *status = row + strcspn(row, " \t");

    /* A long name runs into its status. */
    for (size_t i = 0; i < ELEMENTS(statuses); i++) {
        char *found = strstr(row, statuses[i]);

        status = found && found < status ? found : status;
    }
    if (status == row || !*status)
        return false;
    SET(card->physical_name, "%.*s", (int)(status - row), row);
    read_numbers(card);

    char *information = status + strspn(status, " \t");
    status = strsep(&information, " \t");
    information = information ? trim(information, " \t") : status + strlen(status);
    if (strcmp(status, "Passed") != 0) {
        SET(card->fault, "`aocl diagnose` says %s%s%s", status, *information ? ": " : "", information);
        return true;
    }

    /* The information is "MODEL (PHYSICAL_NAME)". */
    char *bracket = strrchr(information, '(');
    if (bracket)
        *bracket = '\0';
    SET(card->model, "%s", trim(information, " \t"));
    card->fault[0] = '\0';
    return true;
}

static void read_address(struct card *card, const char *line)
{
    const char *label = strstr(line, "bus:slot.func") ?: strstr(line, "PCIe");
    const char *start = label ? strpbrk(label, "= ") : NULL;
    if (!start)
        return;

    char *end;
    unsigned long bus = strtoul(start + strspn(start, "= "), &end, 16);
    unsigned long slot = *end == ':' ? strtoul(end + 1, &end, 16) : UINT32_MAX;
    unsigned long function = *end == '.' ? strtoul(end + 1, NULL, 16) : UINT32_MAX;
    if (bus <= 0xFF && slot <= 0x1F && function <= 7)
        SET(card->address, "0000:%02lx:%02lx.%lx", bus, slot, function);
}

void diagnose_parse(const char *output, struct buffer *cards)
{
    auto_free char *copy = must(strdup(output));
    enum place place = OUTSIDE;
    struct card *card = NULL;

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        line = trim(line, " \t\r-");
        if (matches("acl+([0-9])", line) && cards->size / sizeof *card < CARDS_MAX) {
            card = start_card(cards, line);
            place = card ? BEFORE_TABLE : OUTSIDE;
        } else if (place == OUTSIDE) {
            continue;
        } else if (strstr(line, "DIAGNOSTIC_")) {
            if (!strstr(line, "DIAGNOSTIC_PASSED") && !card->fault[0])
                SET(card->fault, "`aocl diagnose` says %s", line);
            place = OUTSIDE;
        } else if (place == BEFORE_TABLE && matches("Phys*Name*Status*", line)) {
            place = BEFORE_ROW;
        } else if (place == BEFORE_ROW && read_row(card, line)) {
            place = AFTER_ROW;
        } else if (place == AFTER_ROW && !card->address[0]) {
            read_address(card, line);
        }
    }
}
