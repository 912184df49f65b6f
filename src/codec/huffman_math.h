/* From the histogram of a byte plane to its Huffman code and zstd's description of that (RFC 8878, 4.2.1).
 * This is the serial part of the encoder: on a GPU one thread runs it, in shared memory. */
#ifndef LAM_CODEC_HUFFMAN_MATH_H
#define LAM_CODEC_HUFFMAN_MATH_H

#include "core/exact.h"

#define HUFFMAN_LONGEST 11
#define HUFFMAN_LISTED 64 /* up to this many weights, a plain list of them is the shorter form */

typedef struct huffman_code {
    /* Given. */
    uint32_t counts[256];
    uint32_t keys[256]; /* huffman_key() of the symbols that occur, ascending */
    uint32_t used;

    /* Found. */
    uint16_t codes[256]; /* the bits, above four that say how many they are */
    uint32_t bits;       /* of the whole plane */
    uint32_t description_bytes;
    uint8_t description[176];

    /* Workspace. */
    uint32_t nodes[256];
    uint32_t by_length[HUFFMAN_LONGEST + 1];
    uint8_t states[64], seen[HUFFMAN_LONGEST + 1];
} huffman_code;

LAM_INLINE uint32_t huffman_key(uint32_t count, uint32_t symbol)
{
    return count << 8 | symbol;
}

/* Merged nodes arise in ascending order, so the lightest is at the head of one of two queues. A node holds
 * its weight until it is taken, and then its parent. */
LAM_INLINE void huffman_grow_tree(LAM_LOCAL huffman_code *h)
{
    const uint32_t used = h->used;
    uint32_t leaf = 0, node = 0;
    for (uint32_t parent = 0; parent < used - 1; parent++) {
        uint32_t weight = 0;
        for (int child = 0; child < 2; child++) {
            const uint32_t leaf_weight = leaf < used ? h->keys[leaf] >> 8 : ~0U;
            const uint32_t node_weight = node < parent ? h->nodes[node] : ~0U;
            if (node_weight < leaf_weight) {
                weight += node_weight;
                h->nodes[node++] = parent;
            } else {
                weight += leaf_weight;
                leaf++;
            }
        }
        h->nodes[parent] = weight;
    }
}

/* From the root down, each node splits a leaf of its own depth in two. One that lies too deep splits the
 * deepest leaf that has room, so the code stays complete. Returns the longest length. */
LAM_INLINE uint32_t huffman_count_lengths(LAM_LOCAL huffman_code *h)
{
    const int32_t root = (int32_t)h->used - 2;
    for (int length = 0; length <= HUFFMAN_LONGEST; length++)
        h->by_length[length] = length == 0;
    uint32_t deepest = 0;
    for (int32_t node = root; node >= 0; node--) {
        h->nodes[node] = node == root ? 0 : h->nodes[h->nodes[node]] + 1;
        deepest = h->nodes[node] < HUFFMAN_LONGEST ? h->nodes[node] : HUFFMAN_LONGEST - 1;
        uint32_t split = deepest;
        while (!h->by_length[split])
            split--;
        h->by_length[split]--;
        h->by_length[split + 1] += 2;
    }
    return deepest + 1;
}

/* The rarest symbols get the longest codes. Those count up from zero, and within a length by symbol. Returns
 * the last symbol that occurs. */
LAM_INLINE uint32_t huffman_assign(LAM_LOCAL huffman_code *h, uint32_t longest)
{
    uint32_t rank = 0, first_code = 0, bits = 0, last = 0;
    for (int symbol = 0; symbol < 256; symbol++)
        h->codes[symbol] = 0;
    for (uint32_t length = longest; length > 0; length--) {
        const uint32_t count = h->by_length[length];
        for (const uint32_t end = rank + count; rank < end; rank++) {
            const uint32_t symbol = h->keys[rank] & 255;
            h->codes[symbol] = (uint16_t)length;
            bits += (h->keys[rank] >> 8) * length;
            last = symbol > last ? symbol : last;
        }
        h->by_length[length] = first_code;
        first_code = (first_code + count) / 2;
    }
    for (uint32_t symbol = 0; symbol <= last; symbol++) {
        const uint32_t length = h->codes[symbol];
        if (length)
            h->codes[symbol] = (uint16_t)(h->by_length[length]++ << 4 | length);
    }
    h->bits = bits;
    return last;
}

LAM_INLINE uint32_t huffman_weight(LAM_LOCAL const huffman_code *h, uint32_t longest, int32_t symbol)
{
    const uint32_t length = h->codes[symbol] & 15;
    return length ? longest + 1 - length : 0;
}

LAM_INLINE uint32_t huffman_list_weights(LAM_LOCAL huffman_code *h, uint32_t longest, int32_t count)
{
    h->description[0] = (uint8_t)(127 + count);
    for (int32_t i = 0; i < count; i += 2)
        h->description[1 + i / 2] = (uint8_t)(huffman_weight(h, longest, i) << 4 |
                                              (i + 1 < count ? huffman_weight(h, longest, i + 1) : 0));
    return 1 + (count + 1) / 2;
}

/* A list cannot pass symbol 128, so more weights are coded by FSE, always with one table: of its 64 states,
 * weights 0 to 5 have eight each, 6 and 7 have four, and 8 to 11 two. These are its 55 bits of header. */
#define FSE_HEADER 0x6db554a5292491UL
#define FSE_HEADER_BYTES 7

LAM_INLINE uint32_t fse_first_state(uint32_t weight)
{
    return weight < 6 ? 8 * weight : weight < 8 ? 24 + 4 * weight : 40 + 2 * weight;
}

/* The format deals the states out in steps of 43, and 3 is the inverse of that modulo 64. */
LAM_INLINE void fse_list_states(LAM_LOCAL huffman_code *h)
{
    for (int weight = 0; weight <= HUFFMAN_LONGEST; weight++)
        h->seen[weight] = 0;
    for (uint32_t state = 0; state < 64; state++) {
        const uint32_t turn = state * 3 % 64;
        const uint32_t weight = turn < 48 ? turn / 8 : turn < 56 ? turn / 4 - 6 : turn / 2 - 20;
        h->states[fse_first_state(weight) + h->seen[weight]++] = (uint8_t)state;
    }
}

/* Two states take turns, from the last weight to the first. */
LAM_INLINE uint32_t huffman_code_weights(LAM_LOCAL huffman_code *h, uint32_t longest, int32_t count)
{
    fse_list_states(h);
    uint32_t bytes = 1, pending = 0, pending_bits = 0;
    for (int i = 0; i < FSE_HEADER_BYTES; i++)
        h->description[bytes++] = (uint8_t)(FSE_HEADER >> 8 * i);

    uint32_t next = h->states[fse_first_state(huffman_weight(h, longest, count - 2))];
    uint32_t after_next = h->states[fse_first_state(huffman_weight(h, longest, count - 1))];
    for (int32_t i = count - 3; i >= 0; i--) {
        const uint32_t weight = huffman_weight(h, longest, i), bits = weight < 6 ? 3 : weight < 8 ? 4 : 5;
        const uint32_t state = h->states[fse_first_state(weight) + (after_next >> bits)];
        pending |= (after_next & ((1U << bits) - 1)) << pending_bits;
        pending_bits += bits;
        if (pending_bits >= 8) {
            h->description[bytes++] = (uint8_t)pending;
            pending >>= 8;
            pending_bits -= 8;
        }
        after_next = next;
        next = state;
    }
    for (pending |= (after_next | next << 6 | 1U << 12) << pending_bits; pending; pending >>= 8)
        h->description[bytes++] = (uint8_t)pending;
    h->description[0] = (uint8_t)(bytes - 1);
    return bytes;
}

/* Needs two symbols or more. Returns false if the format cannot describe the code. */
LAM_INLINE bool huffman_build(LAM_LOCAL huffman_code *h)
{
    huffman_grow_tree(h);
    const uint32_t longest = huffman_count_lengths(h);
    const int32_t weights = (int32_t)huffman_assign(h, longest); /* the last is implied */
    h->description_bytes = weights <= HUFFMAN_LISTED ? huffman_list_weights(h, longest, weights)
                                                     : huffman_code_weights(h, longest, weights);
    return h->description_bytes <= 128;
}

#endif
