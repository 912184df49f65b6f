#include "stream/chain.h"

#include <inttypes.h>

lam_box lam_op_input(const lam_op *op, lam_box out)
{
    if (!op->type->need || lam_box_is_empty(out))
        return (lam_box){0};
    lam_box need = op->type->need(op, out);
    for (int axis = 0; axis < 3; axis++) {
        need.lo[axis] = lam_clamp(need.lo[axis], 0, op->in.size[axis]);
        need.hi[axis] = lam_clamp(need.hi[axis], need.lo[axis], op->in.size[axis]);
    }
    return need;
}

static lam_box input_of_plane(const lam_op *op, lam_box out, int64_t z)
{
    return lam_op_input(op, lam_box_with(out, LAM_Z, z, z + 1));
}

void lam_chain_aim(lam_chain *chain, lam_box out)
{
    chain->region[chain->count] = out;
    for (int i = chain->count - 1; i >= 0; i--) {
        const lam_op *op = chain->ops[i];
        out = chain->region[i + 1];
        chain->region[i] = lam_op_input(op, out);
        chain->reach[i] = chain->pace[i] = 1;

        lam_box before = input_of_plane(op, out, out.lo[LAM_Z]);
        for (int64_t z = out.lo[LAM_Z]; z < out.hi[LAM_Z]; z++) {
            const lam_box need = input_of_plane(op, out, z);
            chain->reach[i] = lam_max(chain->reach[i], lam_box_extent(need, LAM_Z));
            chain->pace[i] = lam_max(chain->pace[i], need.hi[LAM_Z] - before.hi[LAM_Z]);
            before = need;
        }
    }
}

int lam_chain_channels(const lam_chain *chain, int level)
{
    if (chain->count == 0)
        return 1;
    return level < chain->count ? chain->ops[level]->in_channels : chain->ops[level - 1]->out_channels;
}

void lam_chain_name(const lam_chain *chain, char *name, size_t size)
{
    lam_format(name, size, "%s", chain->count ? chain->ops[0]->type->name : "convert");
    for (int i = 1; i < chain->count; i++)
        lam_append(name, size, " + %s", chain->ops[i]->type->name);
}

void lam_unit_trace(lam_unit *unit, const lam_chain *chain, lam_box out)
{
    unit->box[chain->count] = out;
    for (int i = chain->count - 1; i >= 0; i--)
        unit->box[i] = lam_op_input(chain->ops[i], unit->box[i + 1]);
}

void lam_unit_lay_out(lam_unit *unit, const lam_chain *chain, int64_t stride)
{
    for (int i = chain->count; i >= 0; i--) {
        int64_t depth = stride;
        if (i < chain->count) {
            depth = chain->reach[i] + (stride - 1) * chain->pace[i];
            stride *= chain->pace[i];
        }
        stride = lam_clamp(stride, 1, lam_box_extent(unit->box[i], LAM_Z));
        unit->stride[i] = stride;
        unit->view[i] = lam_view_over(unit->box[i], lam_max(depth, stride), lam_chain_channels(chain, i));
    }
}

lam_march lam_unit_march(const lam_unit *unit, int op)
{
    return (lam_march){unit->box[op], unit->box[op + 1], lam_max(unit->stride[op], unit->stride[op + 1])};
}

static int64_t stride_values(const lam_unit *unit, int level)
{
    return lam_box_area(unit->box[level]) * unit->stride[level] * unit->view[level].channels;
}

int64_t lam_unit_in_bytes(const lam_unit *unit, const lam_chain *chain)
{
    return stride_values(unit, 0) * lam_dtype_bytes(chain->in_dtype);
}

int64_t lam_unit_out_bytes(const lam_unit *unit, const lam_chain *chain)
{
    return stride_values(unit, chain->count) * lam_dtype_bytes(chain->out_dtype);
}

int64_t lam_unit_operand_bytes(const lam_unit *unit, const lam_chain *chain, int op)
{
    return chain->ops[op]->operand_count ? stride_values(unit, op + 1) * (int64_t)sizeof(float) : 0;
}

lam_front lam_unit_start(const lam_unit *unit, const lam_chain *chain)
{
    lam_front front = {0};
    for (int i = 0; i <= chain->count; i++)
        front.z[i] = unit->box[i].lo[LAM_Z];
    return front;
}

/* The end of the planes from `z` to `limit` that `op` can write with its input fed up to `fed`. */
static int64_t writable_end(const lam_op *op, lam_box out, int64_t z, int64_t limit, int64_t fed)
{
    while (z < limit && input_of_plane(op, out, z).hi[LAM_Z] <= fed)
        z++;
    return z;
}

static bool advance(const lam_unit *unit, const lam_chain *chain, bool keeps_grain, lam_front *front)
{
    bool has_moved = false;
    for (int i = 0; i <= chain->count; i++) {
        int64_t end = lam_min(front->z[i] + unit->stride[i], unit->box[i].hi[LAM_Z]);
        if (i < chain->count && front->z[i + 1] < unit->box[i + 1].hi[LAM_Z]) {
            const lam_box oldest = input_of_plane(chain->ops[i], unit->box[i + 1], front->z[i + 1]);
            end = lam_min(end, oldest.lo[LAM_Z] + unit->view[i].depth);
        }
        if (i > 0)
            end = writable_end(chain->ops[i - 1], unit->box[i], front->z[i], end, front->z[i - 1]);
        if (i > 0 && keeps_grain && end < unit->box[i].hi[LAM_Z] &&
            unit->stride[i] >= chain->ops[i - 1]->plane_grain)
            end = lam_round_down(end, chain->ops[i - 1]->plane_grain);
        has_moved = has_moved || end > front->z[i];
        front->z[i] = lam_max(front->z[i], end);
    }
    return has_moved;
}

lam_status lam_unit_advance(const lam_unit *unit, const lam_chain *chain, lam_front *front, lam_error *err)
{
    if (advance(unit, chain, true, front) || advance(unit, chain, false, front))
        return LAM_OK;
    return lam_fail(err, LAM_ERR_INTERNAL,
                    "the march cannot advance past plane %" PRId64 "; this is a bug in lamella",
                    front->z[chain->count]);
}
