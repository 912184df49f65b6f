/* A tomographic scan: its projections, and what else its files say that a reconstruction needs. */
#ifndef LAM_IO_SCAN_H
#define LAM_IO_SCAN_H

#include "core/team.h"
#include "io/source.h"

/* All zero selects the defaults. What is named here overrides what the scan's own file has. A name is a file,
 * "file.h5:/path", or just "/path" for a dataset in the scan's own file. */
typedef struct lam_scan_params {
    lam_source_params source;
    const char *angles;      /* see numbers.h */
    const char *keys;        /* for each frame 0 (projection), 1 (flat), 2 (dark), or 3 or -1 (neither) */
    const char *flat, *dark; /* may also be a folder or a number */
    bool is_sinogram;        /* the input's rows are its views */
    bool needs_no_angles;    /* the caller has its own, so none are looked for, assumed or checked */
} lam_scan_params;

/* Flats or darks that were taken together. */
typedef struct lam_scan_group {
    lam_source *frames; /* NULL if every pixel is `constant` */
    double constant;
    bool is_sinogram; /* `frames` is (column, frame, row), not (column, row, frame) */
    int64_t position; /* how many views were taken before it */
} lam_scan_group;

typedef struct lam_scan_groups {
    lam_scan_group *list; /* by rising position, of which no two are equal */
    int64_t count;
} lam_scan_groups;

/* NaN where the scan does not say. What lam_orbit has too means the same here. */
typedef struct lam_scan_geometry {
    bool is_cone; /* then the two distances, the pixel, the centre and the four angles are all known */
    double source_origin_mm, source_detector_mm;
    double pixel_mm[2], center[2];
    double roll_rad, pitch_rad, yaw_rad, lean_rad;
    double propagation_mm; /* from the sample to the detector */
    double energy_kev;
} lam_scan_geometry;

typedef struct lam_scan {
    const char *format; /* "dxchange", "nexus", "nikon", or NULL for a plain volume */

    lam_source *frames; /* all that the input has, flats and darks included */

    /* The projections alone: (column, row, view), or (column, view, row) if `is_sinogram`. Made to be read a
     * slab of rows at a time. Its stamp and its check for changes cover the flats, darks and angles too. */
    lam_source *projections;
    bool is_sinogram;
    int64_t columns, rows, views;

    double *angles_deg; /* one for each view, or NULL */
    lam_scan_groups flats, darks;
    bool is_raw; /* the values are counts, not line integrals: there is at least one group of flats */
    lam_scan_geometry geometry;
} lam_scan;

/* Reads no projections. `path` is a DXchange, NeXus or .xtekct file, a group or dataset in an HDF5 file, or
 * whatever else lam_source_open() takes. `params` may be NULL. The scan owns all that it points to. */
lam_status lam_scan_open(const char *path, const lam_scan_params *params, lam_scan **out, lam_error *err);

/* Likewise for frames that are open already. They stay the caller's, and must outlive the scan. */
lam_status lam_scan_open_source(lam_source *frames, const lam_scan_params *params, lam_scan **out,
                                lam_error *err);

void lam_scan_close(lam_scan *scan);

/* Fills `image`, of columns x rows, with the mean of the groups' frames, or with zeros if `count` is 0. A
 * value that stands far above the pixel's others, as after a cosmic ray, is left out, and so is one that is
 * not finite. The same bits for any team. */
lam_status lam_scan_average(const lam_scan *scan, const lam_scan_group *groups, int64_t count, lam_team *team,
                            float *image, lam_error *err);

#endif
