#pragma once

#include "aocl/cards.h"

/* Appends a struct card for each that the output of `aocl diagnose` or `aocl list-devices` names. One that
 * did not pass has a fault. Numbers are set only where the card's physical name spells them. */
void diagnose_parse(const char *output, struct buffer *cards);
