/* The values in a trace. Each `unit` is what a bare 1 stands for, and fractions are rounded up. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Empty, or a word such as NA that programs write for that. */
bool cell_is_blank(const char *text);

/* A number since any fixed moment, or an ISO date, which is UTC unless it says otherwise. */
int cell_read_moment(const char *text, double unit, uint64_t *ret_usec, bool *ret_is_date,
                     struct allot_error *err);
/* A number, anything that --time takes, or D-HH:MM:SS. */
int cell_read_duration(const char *text, double unit, uint64_t *ret_usec, struct allot_error *err);
int cell_read_amount(const char *text, double unit, bool is_memory, uint64_t *ret_amount,
                     struct allot_error *err);
int cell_read_priority(const char *text, int *ret_priority, struct allot_error *err);
int cell_read_switch(const char *text, bool *ret_is_on, struct allot_error *err);
