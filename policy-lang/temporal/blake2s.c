#include "policy-lang/temporal/blake2s.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are copied as they lie");

enum {
    BLOCK_BYTES = 64,
    ROUNDS = 10,
};

static const uint32_t initial[8] = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                                    0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};

static const uint8_t schedule[ROUNDS][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
    {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
    {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
    {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
    {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
    {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
    {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
    {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
    {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0},
};

static uint32_t rotate(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

/* Mixes one column of the 4 x 4 state, or with a `slant` of 1, one diagonal. */
static inline void mix(uint32_t v[16], int column, int slant, uint32_t first, uint32_t second)
{
    uint32_t *a = &v[column], *b = &v[4 + (column + slant) % 4];
    uint32_t *c = &v[8 + (column + 2 * slant) % 4], *d = &v[12 + (column + 3 * slant) % 4];
    *a += *b + first;
    *d = rotate(*d ^ *a, 16);
    *c += *d;
    *b = rotate(*b ^ *c, 12);
    *a += *b + second;
    *d = rotate(*d ^ *a, 8);
    *c += *d;
    *b = rotate(*b ^ *c, 7);
}

static void compress(uint32_t state[8], struct span block, uint64_t bytes_so_far, bool last)
{
    uint32_t words[16] = {0}, v[16];
    if (block.size)
        memcpy(words, block.data, block.size);
    memcpy(v, state, sizeof initial);
    memcpy(v + 8, initial, sizeof initial);
    v[12] ^= (uint32_t)bytes_so_far;
    v[13] ^= (uint32_t)(bytes_so_far >> 32);
    v[14] ^= last ? UINT32_MAX : 0;
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            mix(v, i % 4, i / 4, words[schedule[round][2 * i]], words[schedule[round][2 * i + 1]]);
    }
    for (int i = 0; i < 8; i++)
        state[i] ^= v[i] ^ v[i + 8];
}

void blake2s(struct span input, uint8_t digest[BLAKE2S_BYTES])
{
    uint32_t state[8];
    memcpy(state, initial, sizeof state);
    state[0] ^= 0x01010000 | BLAKE2S_BYTES; /* sequential, with no key */
    struct span rest = input;
    for (; rest.size > BLOCK_BYTES; rest.data += BLOCK_BYTES, rest.size -= BLOCK_BYTES)
        compress(state, (struct span){rest.data, BLOCK_BYTES}, input.size - rest.size + BLOCK_BYTES,
                 false);
    compress(state, rest, input.size, true);
    memcpy(digest, state, BLAKE2S_BYTES);
}
