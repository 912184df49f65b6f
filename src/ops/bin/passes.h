/* Binning as a series of passes, each of which shortens an axis, and their march along z.
 *
 * The pass along z comes last. Those before it take each plane once, as it arrives, and leave it in a ring.
 * What lies between two passes is the same floats whether it stays on the device or waits on the host, so any
 * run of passes can be a part of its own. */
#ifndef LAM_OPS_BIN_PASSES_H
#define LAM_OPS_BIN_PASSES_H

#include "ops/bin/grid.h"
#include "stream/op.h"

typedef struct lam_bin_method lam_bin_method;

typedef struct lam_bin {
    const lam_bin_method *method;
    int64_t from[3], to[3]; /* the sizes before the first pass and after the last */
    int64_t factor[3];      /* for the methods that take whole ones */
    int axes[3], count;     /* each pass's axis */
    int first, end;         /* the passes that this part runs */
} lam_bin;

/* One pass's share of one call. */
typedef struct lam_bin_task {
    const lam_bin *bin;
    int pass, axis;
    lam_window from, to;
    lam_box out;
    lam_span work;
    const lam_call *call;
} lam_bin_task;

struct lam_bin_method {
    int order[3];       /* of the axes */
    int channels;       /* between passes */
    bool is_one_pass;   /* which then shortens all axes */
    bool is_whole_axis; /* every output depends on a whole line */
    double weight;      /* how many times slower than a copy of its input and output a pass is */

    /* The range of input along a shortened axis that a range of output depends on. */
    void (*need)(const lam_bin *bin, int axis, int64_t *lo, int64_t *hi);
    lam_status (*load)(const lam_bin *bin, lam_device *device, lam_error *err);

    /* Optional. The bytes of lam_bin_task.work for up to this many lines. */
    int64_t (*work_bytes)(const lam_bin *bin, int axis, int64_t lines, const lam_device_info *device);
    lam_status (*run)(const lam_bin_task *task, lam_error *err);
};

/* Lists the passes, once the method and the sizes are set. Axes that keep their length get none. */
void lam_bin_list_passes(lam_bin *bin);

/* These do for the passes from `first` to `end` what lam_op_class asks. */
void lam_bin_divide(lam_bin *bin, lam_op *part, int index, int count);
lam_box lam_bin_need(const lam_bin *bin, lam_box out);
int64_t lam_bin_scratch(const lam_bin *bin, const lam_march *march, const lam_device_info *device);
double lam_bin_cost(const lam_bin *bin, const lam_march *march);
lam_status lam_bin_run(const lam_bin *bin, const lam_call *call, lam_error *err);

/* For methods: the task's output in tiles, and an axis of a window whose coordinates in use start at `lo`. */
bin_grid lam_bin_grid(const lam_bin_task *task, int64_t width, int64_t height);
bin_axis lam_bin_axis(lam_view view, int axis, int64_t lo);

/* Launches a block for each tile, with the task's input, its output and the table as spans 0 to 2. `params`
 * starts with a bin_grid. */
lam_status lam_bin_launch(const lam_bin_task *task, const lam_kernel *kernel, const void *params,
                          size_t params_bytes, lam_error *err);

#endif
