/* The encoder: libblosc and libzstd judge the host's pieces, and every device must give the same bytes. */
#include <blosc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "codec/block.h"
#include "codec/encode.h"
#include "support/rig.h"

#define MOST_BYTES (4 * LAM_BLOCK_VOXELS)

typedef enum law {
    CONSTANT,
    UNIFORM,
    ONE_STRAY,
    TWO_SYMBOLS,
    GEOMETRIC, /* deeper than a code may be */
    FEW_AND_RARE,
    BELL,
    RUNS,
    LAWS,
} law;

/* Fills one byte plane. */
static void draw_plane(uint8_t *to, int64_t count, int step, law kind, uint64_t *seed)
{
    const int64_t base = random_bits(seed) % 3 ? random_between(seed, 0, 255) : 0;
    const int64_t spacing = random_bits(seed) % 2 ? 1 : 2 * random_between(seed, 0, 127) + 1;
    const int64_t stray = random_between(seed, 0, count - 1);
    const double shape = random_unit(seed);
    for (int64_t i = 0, symbol = 0; i < count; i++) {
        const double u = random_unit(seed);
        if (kind == UNIFORM || (kind == RUNS && u < 0.1 * shape))
            symbol = random_between(seed, 0, 255);
        else if (kind == ONE_STRAY || kind == TWO_SYMBOLS)
            symbol = i == stray || (kind == TWO_SYMBOLS && u < shape);
        else if (kind == GEOMETRIC)
            symbol = (int64_t)(log(1 - u) / log(0.4 + 0.3 * shape));
        else if (kind == FEW_AND_RARE)
            symbol = u < 0.05 * shape ? random_between(seed, 0, 255) : __builtin_ctzll(random_bits(seed));
        else if (kind == BELL)
            symbol = (int64_t)((u + random_unit(seed) + random_unit(seed)) * 150 * shape);
        to[i * step] = (uint8_t)(base + symbol * spacing);
    }
}

static void draw_voxels(uint8_t *to, int64_t count, int voxel_bytes, uint64_t *seed)
{
    const law common = random_between(seed, 0, 3 * LAWS);
    for (int plane = 0; plane < voxel_bytes; plane++)
        draw_plane(to + plane, count, voxel_bytes, common < LAWS ? common : random_bits(seed) % LAWS, seed);
}

static uint32_t word_at(const uint8_t *piece)
{
    uint32_t word;
    memcpy(&word, piece, sizeof word);
    return word;
}

static void judge(const uint8_t *piece, int64_t length, const uint8_t *voxels, int64_t count, int voxel_bytes)
{
    static uint8_t chunk[20 + 4 + MOST_BYTES], decoded[MOST_BYTES];
    const uint32_t bytes = count * voxel_bytes;
    assert_int_equal(word_at(piece), length - 4);
    assert_true(length <= 4 + bytes);

    const uint32_t header[] = {2 | 1 << 8 | LAM_BLOSC_FLAGS << 16 | voxel_bytes << 24, bytes, bytes,
                               20 + length, 20};
    memcpy(chunk, header, sizeof header);
    memcpy(chunk + sizeof header, piece, length);
    assert_int_equal(blosc_decompress_ctx(chunk, decoded, bytes, 1), bytes);
    assert_true(memcmp(decoded, voxels, bytes) == 0);
    if (length < 4 + bytes) {
        assert_int_equal(ZSTD_findFrameCompressedSize(piece + 4, length - 4), length - 4);
        assert_int_equal(ZSTD_decompress(decoded, bytes, piece + 4, length - 4), bytes);
    }
}

static int64_t encode_and_judge(const uint8_t *voxels, int64_t count, int voxel_bytes)
{
    uint8_t *piece = malloc(lam_piece_room(count * voxel_bytes));
    assert_non_null(piece);
    const int64_t length = lam_block_encode(piece, voxels, count, voxel_bytes, LAM_CODER_HUFFMAN);
    judge(piece, length, voxels, count, voxel_bytes);
    free(piece);
    return length;
}

static void libblosc_reads_every_piece(void **state)
{
    (void)state;
    static uint8_t voxels[MOST_BYTES];
    const char *cases = getenv("LAMELLA_TEST_CASES");
    for (uint64_t i = 0; i < (cases ? strtoull(cases, NULL, 10) : 1500); i++) {
        uint64_t seed = i;
        const int voxel_bytes = 1 << i % 3;
        const int64_t count = i % 10 ? random_between(&seed, 1, 16 << i % 11) : LAM_BLOCK_VOXELS;
        draw_voxels(voxels, count, voxel_bytes, &seed);
        encode_and_judge(voxels, count, voxel_bytes);
    }
}

/* Counts that grow as Fibonacci's numbers make the deepest tree. */
static void a_limited_code_stays_near_the_entropy(void **state)
{
    (void)state;
    static uint8_t voxels[LAM_BLOCK_VOXELS];
    for (int singles = 0; singles <= 236; singles += 59) {
        int64_t counts[256] = {0}, count = 0;
        for (int i = 0; i < 19 + singles; i++) {
            counts[i] = i < 2 || i >= 19 ? 1 : counts[i - 1] + counts[i - 2];
            memset(voxels + count, 255 - i, counts[i]);
            count += counts[i];
        }
        double bits = 0;
        for (int i = 0; i < 19 + singles; i++)
            bits += (double)counts[i] * log2((double)count / (double)counts[i]);
        assert_true((double)encode_and_judge(voxels, count, 1) < 1.1 * bits / 8 + 150);
    }
}

static void only_blocks_of_runs_are_left_plain(void **state)
{
    (void)state;
    static uint8_t voxels[3072], piece[3072 + 64];
    assert_int_equal(lam_block_encode(piece, voxels, 1536, 2, LAM_CODER_AUTO), 4 + 9 + 2 * 4);
    assert_int_equal(lam_block_encode(piece, voxels, 1536, 2, LAM_CODER_HOST), 4 + 3072);
    for (int noisy = 2048; noisy <= 2064; noisy += 16) {
        draw_plane(voxels, noisy, 1, UNIFORM, &(uint64_t){1});
        lam_block_encode(piece, voxels, 1536, 2, LAM_CODER_AUTO);
        assert_int_equal(word_at(piece) == (LAM_PIECE_PLAIN | 3072), noisy == 2048);
        assert_int_equal(memcmp(piece + 4, voxels, 3072) == 0, noisy == 2048);
    }
}

/* Copies the part of a block that lies inside a packed box to it, and clears the rest. */
static void copy_block(uint8_t *box, const int64_t size[3], uint8_t *block, const lam_level *level,
                       const int64_t at[3], int64_t voxel_bytes)
{
    const int64_t width = level->chunk[LAM_X];
    for (int64_t row = 0; row < level->block_rows; row++) {
        const int64_t columns = at[LAM_Y] + row < size[LAM_Y] ? lam_min(width, size[LAM_X] - at[LAM_X]) : 0;
        const int64_t first = (at[LAM_Z] * size[LAM_Y] + at[LAM_Y] + row) * size[LAM_X] + at[LAM_X];
        if (columns)
            memcpy(box + first * voxel_bytes, block + row * width * voxel_bytes, columns * voxel_bytes);
        memset(block + (row * width + columns) * voxel_bytes, 0, (width - columns) * voxel_bytes);
    }
}

/* Returns how many pieces differ. */
static int check_box(test_rig *rig, lam_pyramid pyramid, const int64_t size[3])
{
    static uint8_t block[MOST_BYTES];
    lam_error err;
    lam_pyramid_lay_out(&pyramid, size, true);
    const lam_level *level = pyramid.level;
    const int voxel_bytes = (int)lam_dtype_bytes(pyramid.dtype);
    const lam_box box = lam_box_of(size);
    const int64_t pieces = lam_encode_pieces(level, box), slot = lam_encode_slot_bytes(&pyramid, 0);
    const int64_t count = level->chunk[LAM_X] * level->block_rows;
    uint8_t *voxels = malloc(lam_box_voxels(box) * voxel_bytes), *expected = malloc(pieces * slot);
    assert_true(voxels && expected);

    uint8_t *piece = expected;
    for (int64_t y = 0; y < size[LAM_Y]; y += level->chunk[LAM_Y])
        for (int64_t x = 0; x < size[LAM_X]; x += level->chunk[LAM_X])
            for (int64_t z = 0; z < size[LAM_Z]; z++)
                for (int64_t row = 0; row < lam_min(level->chunk[LAM_Y], size[LAM_Y] - y);
                     row += level->block_rows, piece += slot) {
                    draw_voxels(block, count, voxel_bytes, &rig->random);
                    copy_block(voxels, size, block, level, (int64_t[]){x, y + row, z}, voxel_bytes);
                    lam_block_encode(piece, block, count, voxel_bytes, pyramid.coder);
                }

    const lam_packed from = {box, rig_upload(rig, voxels, lam_box_voxels(box) * voxel_bytes)};
    const lam_span slots = rig_take(rig, LAM_MEMORY_DEVICE, pieces * slot);
    const lam_span lengths = rig_take(rig, LAM_MEMORY_DEVICE, pieces * 4);
    assert_ok(lam_encode(rig->queue, &pyramid, 0, from, slots, lengths, &err));
    const uint8_t *got = rig_download(rig, slots);
    const uint32_t *got_lengths = rig_download(rig, lengths);
    int wrong = 0;
    for (int64_t i = 0; i < pieces; i++) {
        const uint8_t *ours = got + i * slot, *host_s = expected + i * slot;
        const uint32_t length = 4 + (word_at(host_s) & ~LAM_PIECE_PLAIN);
        uint32_t at = 4;
        while (at < length && ours[at] == host_s[at])
            at++;
        if ((at < length || word_at(ours) != word_at(host_s) || got_lengths[i] != length) && !wrong++)
            print_error(
                "piece %d of %d x %d bytes has the word %x for %x, and at byte %u has %08x for %08x\n",
                (int)i, (int)count, voxel_bytes, word_at(ours), word_at(host_s), at, word_at(ours + at),
                word_at(host_s + at));
    }
    free(voxels);
    free(expected);
    rig_release(rig);
    return wrong;
}

static void a_device_gives_the_host_s_pieces(void **state)
{
    static const int64_t shapes[][2][3] = {
        /* the chunk, the box */
        {{128, 128, 1}, {128, 128, 6}}, {{37, 29, 1}, {81, 61, 4}},    {{1, 1, 1}, {2, 3, 1}},
        {{7, 5, 1}, {14, 9, 9}},        {{300, 99, 1}, {301, 101, 1}}, {{1, 259, 1}, {1, 259, 20}},
    };
    static const lam_dtype dtypes[] = {LAM_U8, LAM_I16, LAM_F32};
    const char *cases = getenv("LAMELLA_TEST_CASES");
    int wrong = 0;
    for (long i = 0; i < (cases ? strtol(cases, NULL, 10) / 50 : 3 * LAM_COUNT(shapes)); i++) {
        const int64_t(*shape)[3] = shapes[i / 3 % LAM_COUNT(shapes)];
        const lam_pyramid pyramid = {
            .dtype = dtypes[i % 3],
            .coder = i % 7 == 4 ? LAM_CODER_HOST
                     : i % 2    ? LAM_CODER_HUFFMAN
                                : LAM_CODER_AUTO,
            .chunk = {shape[0][LAM_X], shape[0][LAM_Y], 1},
        };
        wrong += check_box(*state, pyramid, shape[1]);
    }
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest on_the_host[] = {
        cmocka_unit_test(libblosc_reads_every_piece),
        cmocka_unit_test(a_limited_code_stays_near_the_entropy),
        cmocka_unit_test(only_blocks_of_runs_are_left_plain),
    };
    const struct CMUnitTest everywhere[] = {cmocka_unit_test(a_device_gives_the_host_s_pieces)};
    return cmocka_run_group_tests(on_the_host, NULL, NULL) +
           rig_run_everywhere(everywhere, LAM_COUNT(everywhere));
}
