/* Numbers, durations and sizes as people write them. Spaces and the case of a unit do not matter. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Keeps every amount, and every sum or byte count of them, well inside 63 bits. */
#define AMOUNT_MAX (UINT64_C(1) << 40)

typedef int number_parser(const char *text, uint64_t *ret_value, struct allot_error *err);

bool parse_decimal(const char *text, double *ret_value);
int parse_count(const char *text, uint64_t *ret_count, struct allot_error *err);
int parse_flag(const char *text, bool *ret_flag, struct allot_error *err);
/* A count that may have one of YARN's units: k, M, G and T are powers of 1,000, and Ki to Ti of 1,024. */
int parse_count_with_unit(const char *text, uint64_t *ret_count, struct allot_error *err);
/* "90" is seconds. Also "500ms", "1.5h", "1h30m", "2d" and "01:30:00". */
int parse_duration(const char *text, uint64_t *ret_usec, struct allot_error *err);
/* "512" is MiB. K, M, G and T are powers of 1,024 however they are spelled. Rounds up. */
int parse_memory(const char *text, uint64_t *ret_mib, struct allot_error *err);

/* Returned by value, to be used within one expression: format_memory(mib).text */
struct short_text {
    char text[96];
};

struct short_text format_duration(uint64_t usec);
struct short_text format_memory(uint64_t mib);
/* In local time, to the minute. */
struct short_text format_date(uint64_t usec);
