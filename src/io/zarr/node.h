/* The metadata of one folder of a store, in either version of Zarr. */
#ifndef LAM_IO_ZARR_NODE_H
#define LAM_IO_ZARR_NODE_H

#include <jansson.h>

#include "io/file.h"

/* All numbers in it are reals, and NaN and the infinities are strings. */
typedef struct lam_zarr_node {
    int version; /* 2 or 3; 0 for a folder that is no part of a store */
    bool is_array;
    json_t *document, *attributes; /* the second may be NULL */
} lam_zarr_node;

/* Whether the folder at `path`, from the open `folder` or AT_FDCWD, has an array's or a group's metadata. */
bool lam_zarr_is_node(int folder, const char *path);

/* `name` stands for that folder in messages. Release the node also after a failure. */
lam_status lam_zarr_node_load(int folder, const char *path, const char *name, lam_zarr_node *node,
                              lam_error *err);
void lam_zarr_node_release(lam_zarr_node *node);

/* OME's list of pyramids, or NULL. */
const json_t *lam_zarr_multiscales(const lam_zarr_node *node);

/* An object's member if that is a string, else "". */
static inline const char *lam_json_member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Whether a name is made as those of chunks and of their folders are: "c", "12", "0.3.1" or "c.0.3". */
bool lam_zarr_is_key(const char *leaf);

#endif
