#include "aocl/cards.h"

#include "base/trim.h"
#include "common/sysfs.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define MAJOR_MAX 0xFFFU
#define SEPARATORS ", \t\r\n"
#define SHOWN_MAX 40

static int shown_length(const char *item)
{
    size_t length = strcspn(item, ",\r\n");

    return length < SHOWN_MAX ? (int)length : SHOWN_MAX;
}

static bool take_number(const char **text, uint32_t most, uint32_t *ret_number)
{
    const char *start = *text + strspn(*text, " \t");
    char *end;
    unsigned long long number = strtoull(start, &end, 10);
    if (!isdigit((unsigned char)*start) || number > most)
        return false;

    *text = end;
    *ret_number = (uint32_t)number;
    return true;
}

static bool take_sign(const char **text, char sign)
{
    *text += strspn(*text, " \t");
    return *(*text)++ == sign;
}

static bool take_card(const char **text, struct card *card)
{
    int length = 0;

    /* An alias becomes an argument of the tool, so it must not look like an option. */
    if (**text == '-' || sscanf(*text, "%63[-_.a-zA-Z0-9]%n", card->alias, &length) != 1)
        return false;
    *text += length;
    return take_sign(text, '/') && take_number(text, MAJOR_MAX, &card->major) && card->major > 0 &&
           take_sign(text, ':') && take_number(text, SYSFS_LAST_MINOR, &card->minor) &&
           strchr(SEPARATORS, **text);
}

static int check_is_new(const struct buffer *cards, const struct card *card, struct allot_error *err)
{
    if (cards->size / sizeof *card == CARDS_MAX)
        return error_say(err, EINVAL, "more cards than the limit of %d", CARDS_MAX);
    VECTOR_FOREACH(const struct card, other, cards) {
        if (strcmp(other->alias, card->alias) == 0)
            return error_say(err, EINVAL, "%s is listed twice", card->alias);
        if (other->major == card->major && other->minor == card->minor)
            return error_say(err, EINVAL, "%s and %s are both %u:%u", other->alias, card->alias, card->major,
                             card->minor);
    }
    return 0;
}

int cards_parse(const char *text, struct buffer *cards, struct allot_error *err)
{
    text += byte_order_mark_length(text);

    while (*(text += strspn(text, SEPARATORS))) {
        const char *item = text;
        struct card card = {0};
        if (!take_card(&text, &card))
            return error_say(err, EINVAL, "'%.*s' is not ALIAS/MAJOR:MINOR, as in acl0/243:0",
                             shown_length(item), item);

        int r = check_is_new(cards, &card, err);
        if (r < 0)
            return r;
        buffer_append(cards, &card, sizeof card);
    }
    return 0;
}

int minors_parse(const char *text, struct buffer *minors, struct allot_error *err)
{
    while (*(text += strspn(text, SEPARATORS))) {
        const char *item = text;
        uint32_t minor;

        if (!take_number(&text, SYSFS_LAST_MINOR, &minor) || !strchr(SEPARATORS, *text))
            return error_say(err, EINVAL, "'%.*s' is not a minor number", shown_length(item), item);
        buffer_append(minors, &minor, sizeof minor);
    }
    return 0;
}
