#pragma once

#include <allot/plugin.h>

int xclbin_inspect(void *state, const char *path, struct allot_bitstream *ret_bitstream,
                   struct allot_error *err);

#define BOARD_SIZE 32

/* The "u280" of "xilinx_u280_gen3x16_xdma_base_1", or empty. The rest of a shell's name differs from that of
 * the platform that is built against. */
void board_of_platform(const char *platform, char ret_board[BOARD_SIZE]);
