/* A camera's frames, the way up that the cryo-EM programs have them: a TIFF file's last row comes first,
 * while MRC and EER keep their order. */
#ifndef LAM_IO_MOVIE_H
#define LAM_IO_MOVIE_H

#include "io/source.h"

/* All zero selects the defaults. */
typedef struct lam_movie_params {
    lam_source_params source;
    int64_t eer_group; /* how many of the detector's frames make one; by default, enough to leave about 40 */
    int64_t eer_upsampling; /* 1, 2 or 4 pixels a side for each of the detector's; by default 1 */
} lam_movie_params;

typedef struct lam_movie {
    /* Its voxel size is that of these pixels, where the file gives one. Compressed frames are decoded by
     * whoever reads them, and are held only if a read takes part of a strip, or part of an EER frame. */
    lam_source *frames;
    int64_t eer_group, eer_upsampling; /* as used; 0 unless it is EER */
    int64_t eer_dropped;               /* the detector's last frames, too few for a group */
} lam_movie;

/* As lam_source_open(), but turns a TIFF file upside down, as a gain reference needs too. */
lam_status lam_image_open(const char *path, const lam_source_params *params, lam_source **out,
                          lam_error *err);

/* Decodes nothing, but refuses a file that is cut short. Release movie->frames with lam_source_close(). */
lam_status lam_movie_open(const char *path, const lam_movie_params *params, lam_movie *movie, lam_error *err);

#endif
