/* A volume without the columns at both its sides. */
#ifndef LAM_OPS_CRYO_TILT_TRIM_H
#define LAM_OPS_CRYO_TILT_TRIM_H

#include "stream/op.h"

/* `margin` is a multiple of LAM_VIEW_ALIGN. Unprepared; NULL when out of memory. */
lam_op *lam_trim_create(int64_t margin);

#endif
