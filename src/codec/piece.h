/* What the encoder makes of a block of voxels, on the host and on any device.
 *
 * A piece is a little-endian 32-bit word and as many bytes as that says. It is a block of a Blosc chunk whose
 * flags are LAM_BLOSC_FLAGS, byte for byte: a zstd frame of the shuffled voxels, or those themselves if the
 * frame would be no shorter. But with LAM_PIECE_PLAIN set in the word, the bytes are the block's voxels as
 * they came, left for another codec. */
#ifndef LAM_CODEC_PIECE_H
#define LAM_CODEC_PIECE_H

#define LAM_BLOCK_VOXELS 16384
#define LAM_BLOSC_FLAGS 0x91 /* zstd, not split, byte shuffle */
#define LAM_PIECE_PLAIN 0x80000000U

/* Who encodes a block. */
typedef enum lam_coder {
    LAM_CODER_AUTO,    /* lamella's encoder, unless a third of the block is runs, where matches do better */
    LAM_CODER_HUFFMAN, /* always lamella's encoder */
    LAM_CODER_HOST,    /* never */
} lam_coder;

#endif
