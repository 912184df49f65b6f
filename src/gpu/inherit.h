/* A driver that was started before fork() is of no use to the child, and may hang it. So each start is noted,
 * and a child is refused before it reaches the driver. */
#ifndef LAM_GPU_INHERIT_H
#define LAM_GPU_INHERIT_H

#include "gpu/device.h"

/* LAM_ERR_BACKEND, with the cure, if a parent process started this back end's driver, or any GPU's. With
 * NULL, only for the latter: `auto` then has no right to choose. */
lam_status lam_backend_check_fork(const lam_backend *backend, lam_error *err);

/* Around a back end's listing; `first` is its first device, or NULL after a failure. */
void lam_backend_note_start(const lam_backend *backend);
void lam_backend_note_outcome(const lam_backend *backend, const lam_device_info *first);

/* For a driver that says so itself, since another library started it. Gives the refusal. */
lam_status lam_backend_note_inherited(lam_error *err);

#endif
