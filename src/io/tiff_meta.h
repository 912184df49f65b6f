/* What ImageJ, OME and tifffile say about a volume in a TIFF file's description and resolution. */
#ifndef LAM_IO_TIFF_META_H
#define LAM_IO_TIFF_META_H

#include "core/volume.h"

typedef struct lam_tiff_meta {
    double voxel_angstrom[3], origin_angstrom[3];
    int64_t images;       /* that the description promises, or 0 */
    int64_t shape[3];     /* x, y, z, if tifffile gives three, after any ones; else 0 */
    int64_t first_series; /* its planes, if OME lists several series; else 0 */
    bool is_hyperstack;   /* the pages run through more than one of depth, time and channel */
} lam_tiff_meta;

/* `resolution` is pixels a unit in x and y, or 0; `resolution_unit` is TIFF's code. */
lam_tiff_meta lam_tiff_meta_parse(const char *description, const double resolution[2], int resolution_unit);

/* A volume with that voxel size and origin, and nothing else. */
lam_volume lam_tiff_meta_volume(const lam_tiff_meta *meta);

typedef struct lam_imagej_tags {
    char description[400];
    uint32_t resolution[2][2]; /* x and y, as fractions */
} lam_imagej_tags;

/* For a file that holds `images` planes of `volume`, rounded to `keep_bits` unless that is 0. */
lam_imagej_tags lam_imagej_tags_for(const lam_volume *volume, int64_t images, int keep_bits);

#endif
