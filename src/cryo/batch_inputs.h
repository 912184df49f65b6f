/* From the names that a user gave to a batch's items. */
#ifndef LAM_CRYO_BATCH_INPUTS_H
#define LAM_CRYO_BATCH_INPUTS_H

#include <limits.h>

#include "cryo/batch.h"

typedef struct lam_name {
    char text[PATH_MAX];
} lam_name;

/* The last part of a path, without its extension and any ".gz", ".bz2" or ".mdoc" after that. */
lam_name lam_stem(const char *path);

/* Makes an item of each file. A folder gives its images by name, and a name that does not exist is tried as a
 * pattern; both leave out the files that are protected already, such as a gain reference. The items' keys
 * start from `key` and the options. */
lam_status lam_batch_list(lam_batch *batch, uint64_t key, lam_error *err);
lam_status lam_batch_add(lam_batch *batch, const char *path, lam_error *err);

/* Keeps every output from replacing this file, which may be NULL or missing, and folds it into `key`, unless
 * that is NULL. */
lam_status lam_batch_protect(lam_batch *batch, const char *path, uint64_t *key, lam_error *err);

/* The name under which the file at `path` is protected, or NULL. */
const char *lam_batch_find_input(const lam_batch *batch, const char *path);

/* Notes what the item's header says. `pixel_angstrom` overrides it unless it is NaN. */
void lam_item_describe(lam_item *item, const lam_source *source, double pixel_angstrom);

/* Refuses the whole batch if a readable item has no pixel size, or an absurd one. */
lam_status lam_batch_check_pixels(const lam_batch *batch, lam_error *err);

/* Fails unless the source is what the survey saw. */
lam_status lam_item_check_header(const lam_item *item, const lam_source *source, lam_error *err);

#endif
