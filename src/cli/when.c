#include "cli/when.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/trim.h"
#include "base/units.h"

#include <ctype.h>

struct when {
    struct tm day;
    int hour, minute, second;
    int period_days; /* if it has passed, the next one is this much later */
    bool has_offset;
    long offset_seconds;
};

/* Moves past the format if the text starts with it. */
static bool take(const char **cursor, const char *format, struct tm *parts)
{
    struct tm found = *parts;
    const char *end = strptime(*cursor, format, &found);
    if (!end)
        return false;

    *parts = found;
    *cursor = end + strspn(end, " ,");
    return true;
}

static void add_days(struct tm *day, int days)
{
    *day = (struct tm){.tm_year = day->tm_year, .tm_mon = day->tm_mon, .tm_mday = day->tm_mday + days};
    timegm(day);
}

/* Returns whether it is a date, which may stand alone for its first moment. */
static bool take_day(const char **cursor, struct when *when)
{
    struct tm named = {0};

    if (strspn(*cursor, "0123456789") == 4 && take(cursor, "%Y-%m-%d", &when->day)) {
        *cursor += **cursor == 't';
        return true;
    }
    if (take(cursor, "tomorrow", &named)) {
        add_days(&when->day, 1);
    } else if (take(cursor, "%a", &named)) {
        add_days(&when->day, (named.tm_wday + 7 - when->day.tm_wday) % 7);
        when->period_days = 7;
    } else if (!take(cursor, "today", &named)) {
        when->period_days = 1;
    }
    return false;
}

static bool take_time(const char **cursor, struct when *when)
{
    static const char *const formats[] = {"%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S", "%H:%M"};
    struct tm parts = {0};

    for (size_t i = 0; i < ELEMENTS(formats); i++)
        if (take(cursor, formats[i], &parts)) {
            when->hour = parts.tm_hour;
            when->minute = parts.tm_min;
            when->second = parts.tm_sec;
            if (**cursor == '.' && strstr(formats[i], "%S"))
                *cursor += 1 + strspn(*cursor + 1, "0123456789");
            when->has_offset =
                take(cursor, "z", &parts) || take(cursor, "utc", &parts) || take(cursor, "%z", &parts);
            when->offset_seconds = parts.tm_gmtoff;
            return true;
        }
    return false;
}

/* -1 if there is no such time, as on 30 February or in the hour that daylight saving skips. */
static time_t seconds_of(const struct when *when)
{
    struct tm parts = {when->second,     when->minute,      when->hour,    when->day.tm_mday,
                       when->day.tm_mon, when->day.tm_year, .tm_isdst = -1};
    time_t seconds = when->has_offset ? timegm(&parts) - when->offset_seconds : mktime(&parts);

    return parts.tm_mday == when->day.tm_mday && parts.tm_hour == when->hour ? seconds : -1;
}

int when_parse(const char *text, uint64_t now_usec, uint64_t *ret_usec, struct allot_error *err)
{
    auto_free char *copy = must(strdup(text));
    const char *cursor = trim(copy, " \t\r\n");
    time_t now = (time_t)(now_usec / USEC_PER_SEC);
    struct when when = {0};

    if (*cursor == '+') {
        int r = parse_duration(cursor + 1, ret_usec, err);
        *ret_usec += r == 0 ? now_usec : 0;
        return r;
    }

    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    localtime_r(&now, &when.day);
    bool is_date = take_day(&cursor, &when);
    if ((!take_time(&cursor, &when) && !is_date) || *cursor)
        return error_say(err, EINVAL,
                         "'%s' is not a time such as 14:00, 'tomorrow 9:00', '2027-03-01 09:00' or +2h",
                         text);

    if (seconds_of(&when) <= now && when.period_days)
        add_days(&when.day, when.period_days);
    if (seconds_of(&when) <= 0)
        return error_say(err, EINVAL, "there is no such time as '%s'", text);
    *ret_usec = (uint64_t)seconds_of(&when) * USEC_PER_SEC;
    return 0;
}
