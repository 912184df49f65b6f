/* A card's channels: the rings through which it takes commands. One runs kernels and can copy too. Where the
 * chip has engines for them, two more only copy, beside the kernels.
 *
 * A channel's submissions are numbered from 1. Each ends by writing its number to the host once its work is
 * done, so they run in order, and one number for each channel says how far the card has come. */
#ifndef LAM_GPU_DIRECT_CHANNELS_H
#define LAM_GPU_DIRECT_CHANNELS_H

#include <pthread.h>

#include "gpu/direct/commands.h"
#include "gpu/direct/space.h"

typedef enum lam_channel_id {
    LAM_CHANNEL_COMPUTE,
    LAM_CHANNEL_UPLOAD,
    LAM_CHANNEL_DOWNLOAD,
    LAM_CHANNEL_COUNT,
} lam_channel_id;

#define LAM_LAUNCH_BYTES 6144 /* on the card, for one launch's descriptor and constants */

typedef struct lam_channel {
    pthread_mutex_t lock; /* held from lam_submission_begin() to lam_submission_end() */
    uint64_t submitted;
    nv_handle group, handle;
    bool is_in_space;
    uint32_t token; /* for the doorbell */
} lam_channel;

typedef struct lam_channels {
    const lam_space *space;
    int count;
    lam_channel all[LAM_CHANNEL_COUNT];
    nv_handle usermode;
    lam_addresses doorbell;
    lam_region rings, progress, notifier;
} lam_channels;

/* Returns once each has answered. Close them also after a failure. */
lam_status lam_channels_open(lam_channels *channels, const lam_space *space, lam_error *err);
void lam_channels_close(lam_channels *channels);

/* LAM_ERR_DEVICE, with its name, once the driver has reported a fault. */
lam_status lam_channels_check(const lam_channels *channels, lam_error *err);

/* Takes them off the card, so that after a fault none goes on with memory that is being freed. */
void lam_channels_halt(lam_channels *channels);

bool lam_channel_has_passed(const lam_channels *channels, lam_channel_id id, uint64_t number);

typedef struct lam_submission {
    lam_channel_id channel;
    uint64_t number;
    lam_commands commands;
    bool has_work; /* for an engine; true unless the caller says otherwise */
    char *launch;  /* LAM_LAUNCH_BYTES that are this submission's; on the compute channel only */
} lam_submission;

/* Its commands will run once each channel has passed its number in `after`. Waits while the ring is full.
 * Unless it fails, lam_submission_end() must follow. */
lam_status lam_submission_begin(lam_submission *submission, lam_channels *channels, lam_channel_id id,
                                const uint64_t after[LAM_CHANNEL_COUNT], lam_error *err);
void lam_submission_end(lam_submission *submission, lam_channels *channels);

#endif
