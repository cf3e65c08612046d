/* Machines' link scores, for the placement tests and the benchmark. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The score of devices a and b, where a < b < n. */
typedef unsigned shape_function(size_t a, size_t b, size_t n, uint64_t *random);

static inline unsigned shape_nvswitch(size_t a, size_t b, size_t n, uint64_t *random)
{
    return 1800;
}

static inline unsigned shape_pcie(size_t a, size_t b, size_t n, uint64_t *random)
{
    if (a / 4 == b / 4)
        return a / 2 == b / 2 ? 50 : 40;
    return a / 8 == b / 8 ? 30 : 2 * a / n == 2 * b / n ? 20 : 10;
}

/* NVLink bridges that pair cards under different switches, so that it is no longer a tree. */
static inline unsigned shape_bridged(size_t a, size_t b, size_t n, uint64_t *random)
{
    return a % 2 == 1 && b == a + 1 ? 400 : shape_pcie(a, b, n, random);
}

/* Fully linked islands of four. */
static inline unsigned shape_hives(size_t a, size_t b, size_t n, uint64_t *random)
{
    return a / 4 == b / 4 ? 100 : shape_pcie(a, b, n, random);
}

/* Eight fully linked cards, each in n / 8 partitions. */
static inline unsigned shape_partitions(size_t a, size_t b, size_t n, uint64_t *random)
{
    return 8 * a / n == 8 * b / n ? 800 : 100;
}

/* A DGX-1 for every eight devices. */
static inline unsigned shape_cube_mesh(size_t a, size_t b, size_t n, uint64_t *random)
{
    static const char *const nvlinks[] = {"01122000", "10210200", "12020010", "21200001",
                                          "20000112", "02001021", "00101202", "00012120"};
    unsigned count = a / 8 == b / 8 ? (unsigned)(nvlinks[a % 8][b % 8] - '0') : 0;

    return count ? 100 * count : 10;
}

/* Eight cards in a cube mesh, each in n / 8 partitions. */
static inline unsigned shape_partitioned_mesh(size_t a, size_t b, size_t n, uint64_t *random)
{
    return 8 * a / n == 8 * b / n ? 800 : shape_cube_mesh(8 * a / n, 8 * b / n, 8, random);
}

static inline unsigned torus_score(size_t a, size_t b, size_t side)
{
    size_t hops = 0;

    for (; a > 0 || b > 0; a /= side, b /= side) {
        size_t apart = (a % side + side - b % side) % side;
        hops += apart < side - apart ? apart : side - apart;
    }
    return hops == 1 ? 100 : 10;
}

/* In two dimensions. */
static inline unsigned shape_torus(size_t a, size_t b, size_t n, uint64_t *random)
{
    size_t side = 1;

    while (side * side < n)
        side++;
    return torus_score(a, b, side);
}

/* Four to a side, in as many dimensions as it takes. */
static inline unsigned shape_cube_torus(size_t a, size_t b, size_t n, uint64_t *random)
{
    return torus_score(a, b, 4);
}

static inline unsigned shape_random(size_t a, size_t b, size_t n, uint64_t *random)
{
    static const unsigned scores[] = {10, 20, 30, 40, 50, 60, 100, 200};

    return scores[next_random(random) % 8];
}

static inline void shape_fill(shape_function *shape, size_t n, uint64_t *random, uint16_t *scores)
{
    for (size_t a = 0; a < n; a++) {
        scores[a * n + a] = 0;
        for (size_t b = a + 1; b < n; b++)
            scores[a * n + b] = scores[b * n + a] = (uint16_t)shape(a, b, n, random);
    }
}
