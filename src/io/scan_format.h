/* What the reader of each kind of scan finds out. It says where things are; scan.c fetches them. */
#ifndef LAM_IO_SCAN_FORMAT_H
#define LAM_IO_SCAN_FORMAT_H

#include "io/hdf5_library.h"
#include "io/path.h"
#include "io/scan.h"

enum {
    LAM_SCAN_MAX_PATH = 1024
};

/* Flats or darks. */
typedef struct lam_scan_reference {
    char dataset[LAM_SCAN_MAX_PATH];
    double constant; /* stands in for a dataset that is absent, or one frame of zeros */
} lam_scan_reference;

/* Paths are within the scan's file. What is not found stays empty, or NaN. */
typedef struct lam_scan_contents {
    const char *format;
    lam_source *frames; /* where they are not a dataset */
    char data[LAM_SCAN_MAX_PATH], keys[LAM_SCAN_MAX_PATH], angles[LAM_SCAN_MAX_PATH];
    lam_scan_reference flat, dark;
    bool is_sinogram;
    double first_deg, step_deg; /* in place of `angles` */
    bool assumes_half_turn;     /* if there is neither */
    lam_scan_geometry geometry;
} lam_scan_contents;

lam_scan_contents lam_scan_no_contents(void);

/* These two set `format` if the file is theirs, and stand between lam_hdf5_enter() and lam_hdf5_leave(). */
void lam_dxchange_find(hid_t file, const lam_path *path, const lam_scan_params *params,
                       lam_scan_contents *found);
lam_status lam_nexus_find(hid_t file, const lam_path *path, const lam_scan_params *params,
                          lam_scan_contents *found, lam_error *err);

/* Positive quantities in an HDF5 file, or NaN. `usual` are the units of one that states none; if that is
 * NULL, it is passed over with a notice. */
double lam_scan_millimetres(hid_t file, const char *path, const char *usual, const lam_notices *notices);
double lam_scan_kev(hid_t file, const char *path);

/* What an .xtekct file says of its images. */
typedef struct lam_nikon_images {
    char folder[256], name[256], separator[16];
    int64_t size[3];
} lam_nikon_images;

/* The first reads the text alone; the second opens the images too. */
lam_status lam_nikon_parse(const lam_file *file, lam_nikon_images *images, lam_scan_contents *found,
                           lam_error *err);
lam_status lam_nikon_find(const lam_file *file, const lam_scan_params *params, lam_scan_contents *found,
                          lam_error *err);

#endif
