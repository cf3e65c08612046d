#include "simulate/cells.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "model/job.h"

#include <ctype.h>
#include <math.h>

#define DIGITS "0123456789"
#define USEC_PER_DAY (86400 * USEC_PER_SEC)
/* Past the year 5000. Milliseconds since 1970, taken for seconds, land beyond it. */
#define MOMENT_MAX_USEC 1e17

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

bool cell_is_blank(const char *text)
{
    return !isdigit((unsigned char)*text) &&
           is_one_of(text, (const char *[]){"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown",
                                            "unlimited", NULL});
}

/* Returns 0 if it is not a bare number of 0 or more, and 1 if it is. */
static int read_number(const char *text, double *ret_value, struct allot_error *err)
{
    char copy[64], *end;
    size_t length = strlen(text);
    if (length >= sizeof copy || *text == '-' || text[strspn(text, DIGITS ".,eE+-")])
        return 0;

    char *comma = strchr(memcpy(copy, text, length + 1), ',');
    if (comma && strspn(comma + 1, DIGITS) == 3 && comma - copy <= 3 && *copy != '0')
        return error_say(err, EINVAL,
                         "'%s' is ambiguous: write decimals with a point, and thousands with nothing", text);
    if (comma)
        *comma = '.';
    *ret_value = strtod(copy, &end);
    return end > copy && !*end;
}

/* 3000 times 0.001 must not come to 4. */
static uint64_t round_up(double value)
{
    return (uint64_t)ceil(value - 1e-9);
}

static const char *take_zone(const char *text, long *ret_seconds_east)
{
    struct tm zone = {0};

    text += *text == ' ';
    const char *rest = strcasecmp(text, "utc") == 0 || !*text ? "" : strptime(text, "%z", &zone);
    *ret_seconds_east = zone.tm_gmtoff;
    return rest;
}

static bool read_date(const char *text, uint64_t *ret_usec)
{
    struct tm parts = {0};
    uint64_t fraction_usec = 0;
    long seconds_east = 0;
    if (strspn(text, DIGITS) != 4)
        return false;

    const char *rest = strptime(text, text[4] == '/' ? "%Y/%m/%d" : "%Y-%m-%d", &parts);
    if (rest && *rest)
        rest = strptime(rest + (toupper((unsigned char)*rest) == 'T'), "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &parts);
    if (rest && (*rest == '.' || *rest == ','))
        for (uint64_t place = USEC_PER_SEC / 10; isdigit((unsigned char)*++rest); place /= 10)
            fraction_usec += place * (uint64_t)(*rest - '0');
    if (rest)
        rest = take_zone(rest, &seconds_east);

    /* timegm would turn 30 February into a day in March. */
    int day = parts.tm_mday;
    time_t seconds = timegm(&parts) - seconds_east;
    *ret_usec = (uint64_t)seconds * USEC_PER_SEC + fraction_usec;
    return rest && !*rest && parts.tm_mday == day && seconds >= 0;
}

int cell_read_moment(const char *text, double unit, uint64_t *ret_usec, bool *ret_is_date,
                     struct allot_error *err)
{
    double value = 0;
    int r = read_number(text, &value, err);

    *ret_is_date = r == 0;
    if (r < 0)
        return r;
    if (r == 0)
        return read_date(text, ret_usec)
                   ? 0
                   : error_say(err, EINVAL,
                               "'%s' is neither a number of seconds nor a date such as 2024-03-01 14:30:00",
                               text);
    if (value * unit > MOMENT_MAX_USEC)
        return error_say(err, EINVAL, "%s is too large; if it is in milliseconds, end the heading with _ms",
                         text);
    *ret_usec = round_up(value * unit);
    return 0;
}

int cell_read_duration(const char *text, double unit, uint64_t *ret_usec, struct allot_error *err)
{
    size_t day_digits = strspn(text, DIGITS);
    bool has_days = day_digits > 0 && text[day_digits] == '-' && strchr(text, ':');
    uint64_t usec = 0;
    double value = 0;

    int r = read_number(text, &value, err);
    if (r == 0)
        r = parse_duration(has_days ? text + day_digits + 1 : text, &usec, err);
    if (r < 0)
        return r;

    value = r > 0 ? value * unit : (double)usec + (has_days ? strtod(text, NULL) * USEC_PER_DAY : 0);
    if (value > (double)DURATION_MAX_USEC)
        return error_say(err, EINVAL, "%s is longer than the limit of ten years", text);
    *ret_usec = round_up(value);
    return 0;
}

int cell_read_amount(const char *text, double unit, bool is_memory, uint64_t *ret_amount,
                     struct allot_error *err)
{
    double value = 0;
    int r = read_number(text, &value, err);

    if (r < 0)
        return r;
    if (r == 0)
        return is_memory ? parse_memory(text, ret_amount, err)
                         : error_say(err, EINVAL, "'%s' is not a number of 0 or more", text);
    if (value * unit > (double)AMOUNT_MAX)
        return error_say(err, EINVAL, "%s is too large", text);
    *ret_amount = round_up(value * unit);
    return 0;
}

int cell_read_priority(const char *text, int *ret_priority, struct allot_error *err)
{
    bool is_negative = *text == '-';
    double value = 0;

    if (read_number(text + is_negative, &value, err) <= 0 || value > PRIORITY_MAX || value != floor(value))
        return error_say(err, EINVAL, "'%s' is not a whole number from %d to %d", text, -PRIORITY_MAX,
                         PRIORITY_MAX);
    *ret_priority = (int)(is_negative ? -value : value);
    return 0;
}

int cell_read_switch(const char *text, bool *ret_is_on, struct allot_error *err)
{
    *ret_is_on = is_one_of(text, (const char *[]){"1", "true", "yes", "y", NULL});
    if (!*ret_is_on && !is_one_of(text, (const char *[]){"0", "false", "no", "n", NULL}))
        return error_say(err, EINVAL, "'%s' is neither true nor false", text);
    return 0;
}
