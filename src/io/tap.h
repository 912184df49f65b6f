/* An onlooker at a source or a sink, who so learns of voxels without reading them a second time. */
#ifndef LAM_IO_TAP_H
#define LAM_IO_TAP_H

#include "core/box.h"

typedef struct lam_tap {
    /* May be NULL. Called after each read or write, from several threads at once, with its packed voxels. */
    void (*see)(void *user, lam_box box, const void *voxels);
    void *user;
} lam_tap;

#endif
