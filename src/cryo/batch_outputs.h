/* A batch's files: their names, who may replace them, and what --resume can take over.
 *
 * An item's old files go first. Then comes its record, with its key and its results, and then the rest, each
 * whole or not at all. So the files beside a record belong to it, and the item is finished once all are
 * there.
 */
#ifndef LAM_CRYO_BATCH_OUTPUTS_H
#define LAM_CRYO_BATCH_OUTPUTS_H

#include "cryo/batch_inputs.h"

/* In the order of writing. Records keep these numbers. */
typedef enum lam_product {
    LAM_PRODUCT_RECORD,
    LAM_PRODUCT_CTF_TEXT,
    LAM_PRODUCT_CTF_PICTURE,
    LAM_PRODUCT_THUMBNAIL,
    LAM_PRODUCT_SHIFTS,
    LAM_PRODUCT_ODD,
    LAM_PRODUCT_EVEN,
    LAM_PRODUCT_SUM,
    LAM_PRODUCTS,
} lam_product;

/* The record has none here: it is named after its step. */
extern const char *const lam_product_suffixes[LAM_PRODUCTS];

/* "FOLDER/STEMSUFFIX". */
lam_name lam_batch_path(const lam_batch *batch, const char *stem, const char *suffix);
lam_name lam_item_path(const lam_batch *batch, const lam_item *item, lam_product product);

/* Announces an output that belongs to no one item. */
lam_status lam_batch_expect(lam_batch *batch, const char *stem, const char *suffix, lam_error *err);

/* Refuses outputs that share a name, are inputs, or exist and may not be replaced. With `resume`, marks the
 * items that are finished. Changes no file. */
lam_status lam_batch_check_outputs(lam_batch *batch, lam_error *err);

/* Makes the folder, and removes the shared outputs and those of the items that have failed already. */
lam_status lam_batch_prepare_outputs(lam_batch *batch, lam_error *err);

/* Writes one of an item's products, which is not the record, to `path`. */
typedef lam_status lam_producer(void *user, lam_product product, const char *path, lam_error *err);

/* Replaces a claimed item's files, with none if it has failed, and settles it. If a file cannot be written,
 * the item keeps none and the batch halts. */
lam_status lam_item_publish(lam_batch *batch, lam_item *item, lam_producer *produce, void *user,
                            lam_error *err);

#endif
