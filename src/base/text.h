/* Bytes from users, made safe to show. */
#pragma once

#include "base/buffer.h"

/* The length of the valid UTF-8 sequence that starts a non-empty string, or 0. Independent of the locale. */
size_t utf8_sequence_length(const char *text);

/* Appends `text` with control characters and invalid bytes as \xNN, so that it cannot drive a terminal. */
void text_append_printable(struct buffer *out, const char *text);

/* One line on standard error, after the program's name. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same, for why the program gives up. */
void log_failure(const char *message);
/* From now on a line begins with its priority instead, since the journal adds the name. */
void log_use_journal();
