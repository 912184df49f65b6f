#include "cryo/batch_outputs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/file.h"
#include "io/side_file.h"
#include "io/star.h"

const char *const lam_product_suffixes[LAM_PRODUCTS] = {
    [LAM_PRODUCT_CTF_TEXT] = "_ctf.txt", [LAM_PRODUCT_CTF_PICTURE] = "_ctf.png",
    [LAM_PRODUCT_THUMBNAIL] = ".png",    [LAM_PRODUCT_SHIFTS] = ".star",
    [LAM_PRODUCT_ODD] = "_odd.mrc",      [LAM_PRODUCT_EVEN] = "_even.mrc",
    [LAM_PRODUCT_SUM] = ".mrc",
};

lam_name lam_batch_path(const lam_batch *batch, const char *stem, const char *suffix)
{
    const char *folder = batch->folder;
    lam_name path;
    lam_format(path.text, sizeof path.text, "%s%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
               stem, suffix);
    return path;
}

lam_name lam_item_path(const lam_batch *batch, const lam_item *item, lam_product product)
{
    char suffix[64] = "";
    if (item->section)
        lam_format(suffix, sizeof suffix, "_%03" PRId64, item->section);
    if (product == LAM_PRODUCT_RECORD)
        lam_append(suffix, sizeof suffix, "_%s.json", batch->type->step.name);
    else
        lam_append(suffix, sizeof suffix, "%s", lam_product_suffixes[product]);
    return lam_batch_path(batch, item->stem, suffix);
}

lam_status lam_batch_expect(lam_batch *batch, const char *stem, const char *suffix, lam_error *err)
{
    const lam_name path = lam_batch_path(batch, stem, suffix);
    return json_array_append_new(batch->shared, json_string_nocheck(path.text))
               ? lam_fail_memory(err, "the file names")
               : LAM_OK;
}

static const char *shared_path(const lam_batch *batch, size_t index)
{
    return json_string_value(json_array_get(batch->shared, index));
}

/* The sections of a stack share one text. */
static unsigned products_of(const lam_batch *batch, const lam_item *item)
{
    return batch->products & ~(item->section ? 1U << LAM_PRODUCT_CTF_TEXT : 0);
}

static lam_label key_label(const lam_item *item)
{
    uint64_t key = lam_hash(item->key, &item->section, sizeof item->section);
    key = lam_hash(key, (const double[]){item->frame_dose, item->prior_dose}, 2 * sizeof(double));
    lam_label label;
    lam_format(label.text, sizeof label.text, "%016" PRIx64, key);
    return label;
}

/* ---- Checks ---- */

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* `owners` maps each output so far to the input that it is made from. */
static lam_status reserve_name(const lam_batch *batch, json_t *owners, const char *path, const char *owner,
                               lam_error *err)
{
    const char *rival = json_string_value(json_object_get(owners, path));
    if (rival)
        return lam_fail(err, LAM_ERR_USAGE,
                        "%s and %s would both write %s; rename one, or run them into different folders",
                        rival, owner, path);
    const char *input = lam_batch_find_input(batch, path);
    if (input)
        return lam_fail(err, LAM_ERR_USAGE, "%s would overwrite the input %s; give --out another folder",
                        path, input);
    struct stat status;
    const int code = lstat(path, &status) ? errno : S_ISDIR(status.st_mode) ? EISDIR : 0;
    if (code && code != ENOENT)
        return lam_fail_system(err, code, path, "create");
    return json_object_set_new_nocheck(owners, path, json_string_nocheck(owner))
               ? lam_fail_memory(err, "the file names")
               : LAM_OK;
}

static lam_status reserve_names(const lam_batch *batch, json_t *owners, lam_error *err)
{
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        if (!lam_star_can_hold(item->path) || !lam_star_can_hold(lam_batch_path(batch, item->stem, "").text))
            return lam_fail(err, LAM_ERR_USAGE,
                            "%s: a STAR file cannot hold a name with control characters or so many quotes; "
                            "rename it or the folder",
                            item->path);
        for (int product = LAM_PRODUCTS - 1; product >= 0; product--)
            if (products_of(batch, item) >> product & 1)
                LAM_TRY(
                    reserve_name(batch, owners, lam_item_path(batch, item, product).text, item->path, err));
    }
    for (size_t i = 0; i < json_array_size(batch->shared); i++)
        LAM_TRY(reserve_name(batch, owners, shared_path(batch, i), "the run as a whole", err));
    return LAM_OK;
}

/* Opening an image finds one that was cut short since. */
static bool is_whole(const char *path, lam_product product)
{
    lam_source *image = NULL;
    const bool is_there =
        product < LAM_PRODUCT_ODD ? exists(path) : !lam_source_open(path, NULL, &image, NULL);
    lam_source_close(image);
    return is_there;
}

static lam_status refuse_existing(const lam_batch *batch, const char *path, lam_error *err)
{
    if (batch->resume)
        return lam_fail(err, LAM_ERR_IO,
                        "%s: exists, but not from these inputs and options; add --force to replace it", path);
    return lam_fail(err, LAM_ERR_IO,
                    "%s: already exists; use --resume to skip what is finished, or --force to replace it",
                    path);
}

/* Sets `is_own` if the record is one that this run may take over. */
static lam_status check_item(const lam_batch *batch, lam_item *item, const json_t *record,
                             const json_t *owners, bool *is_own, lam_error *err)
{
    const char *key = "";
    json_int_t recorded = 0;
    json_t *result = NULL;
    json_unpack((json_t *)record, "{ss sI so}", "key", &key, "products", &recorded, "result", &result);
    *is_own = batch->resume && item->state == LAM_ITEM_PENDING && json_is_object(result) &&
              strcmp(key, key_label(item).text) == 0;

    bool is_finished = *is_own;
    for (int product = LAM_PRODUCTS - 1; product >= 0; product--) {
        const lam_name path = lam_item_path(batch, item, product);
        const bool is_wanted = products_of(batch, item) >> product & 1;
        const bool is_orphan = recorded >> product & 1 && !json_object_get(owners, path.text) &&
                               !lam_batch_find_input(batch, path.text);
        if (is_wanted)
            is_finished = is_finished && is_whole(path.text, product);
        if (!(is_wanted || is_orphan) || !exists(path.text))
            continue;
        if (!*is_own && !batch->force)
            return refuse_existing(batch, path.text, err);
        item->leftovers |= 1U << product;
    }
    if (is_finished) {
        item->result = json_incref(result);
        item->state = LAM_ITEM_OK;
        item->is_resumed = true;
    }
    return LAM_OK;
}

static lam_status check_existing(lam_batch *batch, const json_t *owners, lam_error *err)
{
    bool continues = false;
    for (lam_item *item = batch->items; item < batch->items + batch->count; item++) {
        json_t *record = json_load_file(lam_item_path(batch, item, LAM_PRODUCT_RECORD).text, 0, NULL);
        bool is_own;
        const lam_status status = check_item(batch, item, record, owners, &is_own, err);
        json_decref(record);
        LAM_TRY(status);
        continues = continues || is_own;
    }
    for (size_t i = 0; !continues && !batch->force && i < json_array_size(batch->shared); i++)
        if (exists(shared_path(batch, i)))
            return refuse_existing(batch, shared_path(batch, i), err);
    return LAM_OK;
}

lam_status lam_batch_check_outputs(lam_batch *batch, lam_error *err)
{
    if (exists(batch->folder) && access(lam_batch_path(batch, ".", "").text, W_OK | X_OK))
        return lam_fail_system(err, errno, batch->folder, "write in it");
    json_t *owners = json_object();
    lam_status status = owners ? reserve_names(batch, owners, err) : lam_fail_memory(err, "the file names");
    if (!status)
        status = check_existing(batch, owners, err);
    json_decref(owners);
    return status;
}

/* ---- Writing ---- */

static lam_status remove_file(const char *path, lam_error *err)
{
    return unlink(path) && errno != ENOENT ? lam_fail_system(err, errno, path, "remove") : LAM_OK;
}

/* The record goes last, as it came first. */
static lam_status remove_products(const lam_batch *batch, const lam_item *item, unsigned products,
                                  lam_error *err)
{
    for (int product = LAM_PRODUCTS - 1; product >= 0; product--)
        if (products >> product & 1)
            LAM_TRY(remove_file(lam_item_path(batch, item, product).text, err));
    return LAM_OK;
}

lam_status lam_batch_prepare_outputs(lam_batch *batch, lam_error *err)
{
    lam_name path = lam_batch_path(batch, "", "");
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!exists(path.text) && mkdir(path.text, 0777) && errno != EEXIST)
            return lam_fail_system(err, errno, path.text, "create the folder");
        *slash = '/';
    }
    for (size_t i = 0; i < json_array_size(batch->shared); i++)
        LAM_TRY(remove_file(shared_path(batch, i), err));
    for (const lam_item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->state == LAM_ITEM_FAILED)
            LAM_TRY(remove_products(batch, item, item->leftovers, err));
    return LAM_OK;
}

static lam_status write_record(const lam_batch *batch, const lam_item *item, const char *path, lam_error *err)
{
    json_t *record = json_pack("{ss si sO}", "key", key_label(item).text, "products",
                               (int)products_of(batch, item), "result", item->result);
    char *text = record ? json_dumps(record, JSON_REAL_PRECISION(15)) : NULL;
    json_decref(record);
    const lam_status status =
        text ? lam_side_file_write(path, text, strlen(text), err) : lam_fail_memory(err, "the results");
    free(text);
    return status;
}

lam_status lam_item_publish(lam_batch *batch, lam_item *item, lam_producer *produce, void *user,
                            lam_error *err)
{
    const unsigned wanted = item->state == LAM_ITEM_FAILED ? 0 : products_of(batch, item);
    unsigned written = 0;
    lam_status status = remove_products(batch, item, item->leftovers, err);
    for (int product = 0; !status && product < LAM_PRODUCTS; product++) {
        if (!(wanted >> product & 1))
            continue;
        const lam_name path = lam_item_path(batch, item, product);
        status = product == LAM_PRODUCT_RECORD ? write_record(batch, item, path.text, err)
                                               : produce(user, product, path.text, err);
        written |= (unsigned)!status << product;
    }
    if (status) {
        atomic_store(&batch->has_halted, true);
        remove_products(batch, item, written, NULL);
        return status;
    }
    lam_item_settle(batch, item);
    return LAM_OK;
}
