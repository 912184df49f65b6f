/* Operations that run together on the device, and the march of one unit of work through them. Pure.
 *
 * A chain of n operations has n + 1 levels: level i is the input of operation i and the output of the one
 * before. Each level is a window on the device. */
#ifndef LAM_STREAM_CHAIN_H
#define LAM_STREAM_CHAIN_H

#include "codec/pyramid.h"
#include "stream/op.h"

#define LAM_MAX_OPS 16

typedef struct lam_chain {
    const lam_op *ops[LAM_MAX_OPS];
    int count;
    lam_dtype in_dtype, out_dtype;   /* as the voxels cross the bus */
    bool swaps_input, swaps_output;  /* they cross it with y and z exchanged */
    int keep_bits;                   /* that the output is rounded to; 0 for all */
    const lam_pyramid *pyramid;      /* the sink's, if it is a store */
    int encoded;                     /* how many of its levels the device encodes */
    int streamed;                    /* if ranks share it: of how many a unit holds whole files; else 0 */
    lam_box region[LAM_MAX_OPS + 1]; /* all that is needed of each level */
    int64_t reach[LAM_MAX_OPS];      /* the most planes that one output plane needs */
    int64_t pace[LAM_MAX_OPS];       /* the most new ones that the next needs; at least 1 */
} lam_chain;

/* Completes a chain whose operations and types are set, to give `out`. */
void lam_chain_aim(lam_chain *chain, lam_box out);

/* The input of `op` that `out` depends on, inside the volume; empty if it has no input. */
lam_box lam_op_input(const lam_op *op, lam_box out);

int lam_chain_channels(const lam_chain *chain, int level);

/* The operations' names, as "denoise + bin". */
void lam_chain_name(const lam_chain *chain, char *name, size_t size);

typedef struct lam_unit {
    lam_box box[LAM_MAX_OPS + 1];
    int64_t stride[LAM_MAX_OPS + 1]; /* the most planes that a level gains at once */
    lam_view view[LAM_MAX_OPS + 1];
} lam_unit;

/* Sets the boxes from the last level's. */
void lam_unit_trace(lam_unit *unit, const lam_chain *chain, lam_box out);

/* Sets the strides and views from the boxes and the last level's stride. */
void lam_unit_lay_out(lam_unit *unit, const lam_chain *chain, int64_t stride);

lam_march lam_unit_march(const lam_unit *unit, int op);

/* Bytes of one stride of the first or last level, as it crosses the bus. */
int64_t lam_unit_in_bytes(const lam_unit *unit, const lam_chain *chain);
int64_t lam_unit_out_bytes(const lam_unit *unit, const lam_chain *chain);

/* The same for one operand of an operation. */
int64_t lam_unit_operand_bytes(const lam_unit *unit, const lam_chain *chain, int op);

/* How far each level has come: the end of its planes so far. */
typedef struct lam_front {
    int64_t z[LAM_MAX_OPS + 1];
} lam_front;

lam_front lam_unit_start(const lam_unit *unit, const lam_chain *chain);

/* Moves each level as far as its stride, its input and the room in its window allow. Fails, rather than
 * let its caller loop, if none can move. */
lam_status lam_unit_advance(const lam_unit *unit, const lam_chain *chain, lam_front *front, lam_error *err);

#endif
