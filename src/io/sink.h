/* Where voxels go. Boxes that do not overlap are written in any order, by several threads at once, and the
 * bytes that result depend on neither the boxes nor their order.
 *
 * A file grows under a hidden name beside its own, and takes that name only once complete and flushed.
 *
 * Ranks each have a sink of their own for one output. They create it together, write their boxes, and unite;
 * rank 0 alone commits. */
#ifndef LAM_IO_SINK_H
#define LAM_IO_SINK_H

#include "codec/pyramid.h"
#include "io/source.h"
#include "ranks/ranks.h"

typedef struct lam_sink lam_sink;

/* Only `write` and `close` are required. The functions below say what each does. */
typedef struct lam_sink_class {
    lam_status (*write)(lam_sink *sink, lam_box box, const void *voxels, lam_error *err);
    lam_status (*mark_done)(lam_sink *sink, lam_box box, lam_error *err);
    int64_t (*planes_held)(const lam_sink *sink, lam_box box);
    lam_status (*adopt)(lam_sink *sink, lam_box box, lam_error *err);
    lam_status (*commit)(lam_sink *sink, lam_error *err);
    bool (*close)(lam_sink *sink, bool keep_progress);
    lam_status (*write_pieces)(lam_sink *sink, int level, lam_box box, const void *pieces, int64_t bytes,
                               lam_error *err);
    lam_status (*write_level)(lam_sink *sink, int level, lam_box box, const void *voxels, lam_error *err);
    lam_source *(*read_back)(const lam_sink *sink);
    lam_site (*locate)(const lam_sink *sink, lam_box box); /* only in device memory */
    lam_status (*derive)(lam_sink *sink, int level, lam_box box, lam_error *err);
    lam_box (*largest_held)(const lam_sink *sink, lam_box box);
    lam_status (*unite)(lam_sink *sink, lam_error *err);
} lam_sink_class;

struct lam_sink {
    const lam_sink_class *type;
    const char *name;  /* for messages */
    lam_volume volume; /* `dtype` is what writes take: the one asked for, unless the format lacks it */
    int64_t grain[2];  /* in x and y, a box starts and ends on a multiple of this, or at the volume's edge */
    _Atomic int64_t voxels_taken; /* starts at zero; the functions below keep it */
    lam_tap tap;

    /* For a store of compressed chunks. Other outputs have no levels. */
    lam_pyramid pyramid;
    int streamed_levels;          /* see lam_sink_derive(); 0 for all */
    _Atomic int64_t stored_bytes; /* of all its chunks, but for those that an interrupted run left */
    _Atomic int64_t host_blocks;  /* that libblosc encoded */
};

typedef enum lam_zarr_version {
    LAM_ZARR_AUTO, /* 0.5 if there is a shard shape, else 0.4 */
    LAM_ZARR_0_4,
    LAM_ZARR_0_5,
} lam_zarr_version;

typedef enum lam_zarr_codec {
    LAM_CODEC_AUTO, /* huffman, but zstd for repetitive blocks */
    LAM_CODEC_HUFFMAN,
    LAM_CODEC_ZSTD,
    LAM_CODEC_LZ4,
} lam_zarr_codec;

/* All zero selects the defaults, and is all that other formats accept. */
typedef struct lam_zarr_params {
    int64_t chunk[3], shard[3]; /* the first alone serves all axes */
    int64_t levels;
    lam_zarr_version version;
    lam_zarr_codec codec;
} lam_zarr_params;

typedef struct lam_sink_params {
    bool force;              /* replace an existing file */
    bool resume;             /* take over what an interrupted run of the same recipe left */
    const char *input_path;  /* may be NULL; naming it as the output, by any route, needs `force` */
    const char *input_stamp; /* lam_source.stamp; may be NULL */
    const char *recipe;      /* all options that decide the voxels, as one line; may be NULL */
    lam_notices notices;
    int deflate_level; /* 1 to 9 compresses HDF5 output; other formats refuse it */
    int keep_bits;     /* what the voxels come rounded to, for the metadata and the pyramid; 0 for all */
    lam_zarr_params zarr;
    int64_t cache_bytes; /* the most host memory for what comes before its turn; 0 for a default */
    lam_ranks *ranks;    /* that share the output; creating it is then a meeting */
} lam_sink_params;

/* Finds all that would stop lam_sink_create(), and touches nothing. Fills `described` but for `type`. */
lam_status lam_sink_check(const char *path, const lam_volume *volume, const lam_sink_params *params,
                          lam_sink *described, lam_error *err);

/* The extension chooses the format. Returns quickly: space is reserved in the background. */
lam_status lam_sink_create(const char *path, const lam_volume *volume, const lam_sink_params *params,
                           lam_sink **out, lam_error *err);

/* Checks `array` as a caller of the public API gave it. */
lam_status lam_sink_create_array(const lam_array *array, lam_sink **out, lam_error *err);

/* `voxels` is packed, x fastest, in this machine's byte order. */
lam_status lam_sink_write(lam_sink *sink, lam_box box, const void *voxels, lam_error *err);

/* A store makes all its levels from what lam_sink_write() brings. A caller may instead encode the first n
 * levels of a region itself, and then gives level n, if there is one, to lam_sink_write_level(). Such a
 * region is made of whole blocks of each of the n levels, and of whole voxels of level n, but for the
 * volume's edges. Neither function calls the tap.
 *
 * `box` is in the level's own voxels, and is made of blocks of one chunk, cut off at the level's edge. Their
 * pieces (codec/block.h) follow one another, band by band and then plane by plane. Those that come in their
 * chunk's order go straight to its file; others are copied and wait. */
lam_status lam_sink_write_pieces(lam_sink *sink, int level, lam_box box, const void *pieces, int64_t bytes,
                                 lam_error *err);

/* As lam_sink_write(), for any box of a level above 0. The store makes the coarser ones from it. */
lam_status lam_sink_write_level(lam_sink *sink, int level, lam_box box, const void *voxels, lam_error *err);

/* Each file of a store must come from one rank. So ranks write boxes that are whole files of the first
 * `streamed_levels`, and the store stops there. This makes one file of a later level, from the finished level
 * before it. */
lam_status lam_sink_derive(lam_sink *sink, int level, lam_box file, lam_error *err);

/* Says that all of `box` has been written, so that a later run can resume from it. Safe in any thread. */
lam_status lam_sink_mark_done(lam_sink *sink, lam_box box, lam_error *err);

/* How many of the box's first planes an interrupted run left complete. */
int64_t lam_sink_planes_held(const lam_sink *sink, lam_box box);

/* A large part of the box that it left complete, wherever that lies; empty if there is none. */
lam_box lam_sink_largest_held(const lam_sink *sink, lam_box box);

/* Stands in for lam_sink_write() on a box that is held. A store then sees to all its levels. */
lam_status lam_sink_adopt(lam_sink *sink, lam_box box, lam_error *err);

/* A meeting, after the last write: flushes what this rank wrote, and gives rank 0 the counts of all. */
lam_status lam_sink_unite(lam_sink *sink, lam_error *err);

/* Completes, flushes and names the output. Refuses unless as many voxels came as the volume has. */
lam_status lam_sink_commit(lam_sink *sink, lam_error *err);

/* Opens the file that a sink has committed. */
lam_status lam_sink_read_back(const lam_sink *sink, lam_source **out, lam_error *err);

/* Without a commit this removes the unfinished file, unless `keep_progress` is set and there is some.
 * Returns whether something was left to resume from. */
bool lam_sink_close(lam_sink *sink, bool keep_progress);

#endif
