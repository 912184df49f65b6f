/* Paces a loop that polls a device, and measures how long it has waited. */
#ifndef LAM_GPU_PACE_H
#define LAM_GPU_PACE_H

typedef struct lam_pace {
    double waited; /* seconds, less any for which the process was suspended */
    double last;
    int timer_slack; /* the thread's own, while it is set aside */
} lam_pace;

lam_pace lam_pace_start(void);
void lam_pace_end(lam_pace *pace);

/* Brings `waited` up to date. */
void lam_pace_tick(lam_pace *pace);

/* Ticks, after a rest that grows with the time waited. */
void lam_pace_rest(lam_pace *pace);

#endif
