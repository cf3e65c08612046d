#pragma once

#include <allot/plugin.h>

int gbs_inspect(const char *path, struct allot_bitstream *ret_bitstream, struct allot_error *err);
