#include "base/units.h"

#include "base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

struct unit {
    const char *spellings; /* each between spaces */
    double factor;
};

/* 1.25 is 125 over 100. */
struct decimal {
    double digits, scale;
};

static const struct unit duration_units[] = {
    {" ms msec ", 1e3},
    {" s sec secs second seconds ", 1e6},
    {" m min mins minute minutes ", 60e6},
    {" h hr hrs hour hours ", 3600e6},
    {" d day days ", 86400e6},
    {" w week weeks ", 7 * 86400e6},
    {0},
};

static const struct unit memory_units[] = {
    {" k kb ki kib ", 1.0 / 1024},
    {" m mb mi mib ", 1},
    {" g gb gi gib ", 1024},
    {" t tb ti tib ", 1024 * 1024},
    {0},
};

static const struct unit count_units[] = {
    {" k ", 1e3},     {" m ", 1e6},     {" g ", 1e9},     {" t ", 1e12}, {" ki ", 0x1p10},
    {" mi ", 0x1p20}, {" gi ", 0x1p30}, {" ti ", 0x1p40}, {0},
};

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Not strtod, which takes signs, hex and "inf", and whose decimal point follows the locale. */
static bool take_decimal(const char **cursor, struct decimal *ret_decimal)
{
    const char *text = skip_spaces(*cursor);
    double digits = 0, scale = 1;
    bool any = false;

    for (; isdigit((unsigned char)*text); text++, any = true)
        digits = digits * 10 + (*text - '0');
    if (*text == '.')
        for (text++; isdigit((unsigned char)*text); text++, any = true) {
            digits = digits * 10 + (*text - '0');
            scale *= 10;
        }
    *cursor = skip_spaces(text);
    *ret_decimal = (struct decimal){digits, scale};
    return any && isfinite(scale);
}

/* Dividing last keeps a whole result whole: 8.3 * 1e6 is a little over 8,300,000. */
static double times(struct decimal decimal, double factor)
{
    return decimal.digits * factor / decimal.scale;
}

/* A number and its unit. `bare_factor` applies when the text ends with no unit; 0 forbids that. */
static bool take_quantity(const char **cursor, const struct unit *units, double bare_factor, double *total)
{
    struct decimal value;
    if (!take_decimal(cursor, &value))
        return false;
    if (!**cursor) {
        *total += times(value, bare_factor);
        return bare_factor > 0;
    }

    char word[16] = " ";
    size_t length = 1;
    while (isalpha((unsigned char)**cursor) && length < sizeof word - 2)
        word[length++] = (char)tolower((unsigned char)*(*cursor)++);
    word[length] = ' ';
    *cursor = skip_spaces(*cursor);

    for (; units->spellings; units++)
        if (strstr(units->spellings, word)) {
            *total += times(value, units->factor);
            return true;
        }
    return false;
}

static uint64_t round_up(double value)
{
    uint64_t whole = (uint64_t)value;

    return whole + ((double)whole < value);
}

bool parse_decimal(const char *text, double *ret_value)
{
    struct decimal value;
    bool is_number = take_decimal(&text, &value) && !*text;

    *ret_value = times(value, 1);
    return is_number;
}

int parse_flag(const char *text, bool *ret_flag, struct allot_error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};

    for (size_t i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0) {
            *ret_flag = i % 2;
            return 0;
        }
    return error_say(err, EINVAL, "'%s' is neither true nor false", text);
}

int parse_count(const char *text, uint64_t *ret_count, struct allot_error *err)
{
    double value;

    if (!parse_decimal(text, &value) || strchr(text, '.'))
        return error_say(err, EINVAL, "'%s' is not a whole number of 0 or more", text);
    if (value > (double)AMOUNT_MAX)
        return error_say(err, EINVAL, "%s is too large", text);
    *ret_count = (uint64_t)value;
    return 0;
}

int parse_count_with_unit(const char *text, uint64_t *ret_count, struct allot_error *err)
{
    const char *cursor = text;
    double count = 0;

    /* To YARN a small m is a thousandth, and nothing here is counted in fractions. */
    if (strchr(text, 'm') || !take_quantity(&cursor, count_units, 1, &count) || *cursor ||
        (count <= (double)AMOUNT_MAX && (double)round_up(count) != count))
        return error_say(err, EINVAL, "'%s' is not a whole number of 0 or more, such as 3, 2k or 5Gi", text);
    if (!(count <= (double)AMOUNT_MAX))
        return error_say(err, EINVAL, "%s is too large", text);
    *ret_count = (uint64_t)count;
    return 0;
}

static bool take_clock_time(const char *cursor, double *total)
{
    for (int part = 0; part < 3; part++) {
        struct decimal value;
        if (!take_decimal(&cursor, &value) || *cursor++ != (part < 2 ? ':' : '\0'))
            return false;
        *total = *total * 60 + times(value, 1e6);
    }
    return true;
}

int parse_duration(const char *text, uint64_t *ret_usec, struct allot_error *err)
{
    const char *cursor = text;
    double usec = 0;

    if (strchr(text, ':')) {
        if (!take_clock_time(text, &usec))
            return error_say(err, EINVAL, "'%s' is ambiguous: write HH:MM:SS, or units as in 1h30m", text);
    } else {
        do {
            if (!take_quantity(&cursor, duration_units, cursor == text ? 1e6 : 0, &usec))
                return error_say(err, EINVAL, "'%s' is not a duration such as 90s, 10m, 1h30m or 2d", text);
        } while (*cursor);
    }
    if (!(usec <= (double)DURATION_MAX_USEC))
        return error_say(err, EINVAL, "%s is longer than the limit of ten years", text);
    *ret_usec = round_up(usec);
    return 0;
}

int parse_memory(const char *text, uint64_t *ret_mib, struct allot_error *err)
{
    const char *cursor = text;
    double mib = 0;

    if (!take_quantity(&cursor, memory_units, 1, &mib) || *cursor)
        return error_say(err, EINVAL, "'%s' is not an amount of memory such as 512Mi or 8Gi", text);
    if (!(mib <= (double)AMOUNT_MAX))
        return error_say(err, EINVAL, "%s is too large", text);
    *ret_mib = round_up(mib);
    return 0;
}

struct short_text format_duration(uint64_t usec)
{
    struct short_text result;
    uint64_t seconds = usec / USEC_PER_SEC, minutes = seconds / 60, hours = minutes / 60;

    if (seconds == 0)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "ms", usec / USEC_PER_MSEC);
    else if (seconds < 10 && usec % USEC_PER_SEC >= USEC_PER_SEC / 10)
        snprintf(result.text, sizeof result.text, "%" PRIu64 ".%" PRIu64 "s", seconds,
                 usec * 10 / USEC_PER_SEC % 10);
    else if (minutes == 0)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "s", seconds);
    else if (hours == 0)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "m%02" PRIu64 "s", minutes, seconds % 60);
    else if (hours < 24)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "h%02" PRIu64 "m", hours, minutes % 60);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 "d%02" PRIu64 "h", hours / 24, hours % 24);
    return result;
}

struct short_text format_memory(uint64_t mib)
{
    struct short_text result;
    bool in_gib = mib > 0 && mib % 1024 == 0;

    snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", in_gib ? mib / 1024 : mib,
             in_gib ? "Gi" : "Mi");
    return result;
}

struct short_text format_date(uint64_t usec)
{
    struct short_text result = {""};
    struct tm local;

    if (localtime_r(&(time_t){(time_t)(usec / USEC_PER_SEC)}, &local))
        strftime(result.text, sizeof result.text, "%F %R %Z", &local);
    return result;
}
