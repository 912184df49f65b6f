#include "gpu/kernel.h"
#include "ops/denoise/tv_math.h"

#define TV_THREADS (TV_LANES * TV_BANDS)
#define TV_HALO_X ((TV_FUSED + 3) / 4 * 4)
#define TV_EACH(r, i) LAM_UNROLL for (int r = 0; r < TV_ROWS; r++) LAM_UNROLL for (int i = 0; i < 4; i++)
#define TV_EACH_ROW(r) LAM_UNROLL for (int r = 0; r < TV_ROWS; r++)

/* FM: 0 registers, 1 shared ring, 2 global.  ASYNC.  LOAD_AT.  HINT. STREAM. VS (sum in shared ring) */
#define TV_F_SLOTS (FM == 1 ? TV_FUSED + ASYNC : 0)
#define TV_EXCHANGE (2 * TV_THREADS + (TV_ROWS * TV_THREADS + 1) / 2)
#define TV_PATCH (TV_ROWS * TV_THREADS)
#define TV_SHARED (2 * TV_EXCHANGE + (TV_F_SLOTS + 4 * ASYNC + VS * TV_FUSED) * TV_PATCH)

typedef struct patch {
    float at[TV_ROWS][4];
} patch;

LAM_INLINE void unpack(float to[4], float4 from)
{
    to[0] = from.x, to[1] = from.y, to[2] = from.z, to[3] = from.w;
}

LAM_INLINE float4 pack(const float from[4])
{
    return lam_float4(from[0], from[1], from[2], from[3]);
}

typedef struct place {
    int32_t offset, pitch;
    bool is_inside[TV_ROWS];
} place;

LAM_INLINE patch load(LAM_GLOBAL const float *plane, place at, bool exists)
{
    patch result;
    TV_EACH_ROW(r) {
        float4 value = lam_float4(0.0F, 0.0F, 0.0F, 0.0F);
        if (exists && at.is_inside[r])
            value = *(LAM_GLOBAL const float4 *)(plane + (at.offset + r * at.pitch));
        unpack(result.at[r], value);
    }
    return result;
}

LAM_INLINE void hint(LAM_GLOBAL const float *plane, place at, bool exists)
{
#if HINT
    TV_EACH_ROW(r)
        if (exists && at.is_inside[r])
            asm volatile("prefetch.global.L2 [%0];" ::"l"(plane + (at.offset + r * at.pitch)));
#endif
}

LAM_INLINE void fetch(LAM_LOCAL float4 *to, LAM_GLOBAL const float *plane, place at, bool exists)
{
    TV_EACH_ROW(r) {
        const bool wanted = exists && at.is_inside[r];
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((uint32_t)__cvta_generic_to_shared(to + r * TV_THREADS)),
                     "l"(plane + (at.offset + r * at.pitch)), "r"(wanted ? 16 : 0) : "memory");
#else
        to[r * TV_THREADS] = wanted ? *(LAM_GLOBAL const float4 *)(plane + (at.offset + r * at.pitch)) : lam_float4(0.0F, 0.0F, 0.0F, 0.0F);
#endif
    }
}
LAM_INLINE void fetch_wait(void)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

LAM_INLINE void store(LAM_GLOBAL float *plane, place at, patch value)
{
    TV_EACH_ROW(r)
        if (at.is_inside[r])
#if STREAM && defined(__CUDACC__)
            __stcs((float4 *)(plane + (at.offset + r * at.pitch)), pack(value.at[r]));
#else
            *(LAM_GLOBAL float4 *)(plane + (at.offset + r * at.pitch)) = pack(value.at[r]);
#endif
}

LAM_INLINE patch get(LAM_LOCAL const float4 *from)
{
    patch result;
    TV_EACH_ROW(r) unpack(result.at[r], from[r * TV_THREADS]);
    return result;
}
LAM_INLINE void put(LAM_LOCAL float4 *to, patch value)
{
    TV_EACH_ROW(r) to[r * TV_THREADS] = pack(value.at[r]);
}
LAM_INLINE int32_t next_slot(int32_t slot, int32_t count)
{
    return slot + 1 == count ? 0 : slot + 1;
}
LAM_INLINE int32_t slot_before(int32_t slot, int32_t by, int32_t count)
{
    return slot < by ? slot - by + count : slot - by;
}

LAM_KERNEL(TV_NAME, TV_THREADS, tv_pass)
{
    LAM_SHARED(float4, shared, TV_SHARED);
    const int32_t thread = LAM_THREAD;
    LAM_LOCAL float4 *const f_ring = shared + 2 * TV_EXCHANGE + thread;
    LAM_LOCAL float4 *const inbox = f_ring + TV_F_SLOTS * TV_PATCH;
    LAM_LOCAL float4 *const sums = inbox + 4 * ASYNC * TV_PATCH;
    const lam_region out = tv_block_region(&p, LAM_BLOCK);
    const int32_t x = out.x0 - TV_HALO_X + thread % TV_LANES * 4;
    const int32_t y = out.y0 - TV_FUSED + thread / TV_LANES * TV_ROWS;
    const int32_t reach = p.is_stack ? 0 : TV_FUSED;
    const int32_t z_first = max(out.z0 - reach, 0), z_end = min(out.z1 + reach, p.nz);
    const int32_t links = p.is_stack ? 0 : p.nz - 1;

    place source, target;
    source.pitch = p.input.pitch, source.offset = (y - p.input.y0) * source.pitch + (x - p.input.x0);
    target.pitch = p.to.pitch, target.offset = (y - p.to.y0) * target.pitch + (x - p.to.x0);
    TV_EACH_ROW(r) {
        source.is_inside[r] = (uint32_t)(x - p.input.x0) < (uint32_t)p.input.pitch && (uint32_t)(y + r - p.input.y0) < (uint32_t)p.input.rows && x < out.x1 + TV_FUSED && y + r < out.y1 + TV_FUSED;
        target.is_inside[r] = x >= out.x0 && x < out.x1 && y + r >= out.y0 && y + r < out.y1;
    }
    const int64_t plane = lam_view_plane(p.input), to_plane = lam_view_plane(p.to);
    const int64_t f_slot_floats = plane * p.input.channels, from_slot_floats = plane * p.from.channels, to_slot_floats = to_plane * p.to.channels;
    int32_t f_slot = z_first % p.input.depth, from_slot = z_first % p.from.depth, to_slot = out.z0 % p.to.depth, ring = 0;
#define F_PLANE(slot) (LAM_SPAN(const float, 0) + (slot) * f_slot_floats)
#define STATE(slot, c) (LAM_SPAN(const float, 1) + (slot) * from_slot_floats + (c) * plane)

    const patch zero = load(F_PLANE(0), source, false);
    patch qx[TV_FUSED], qy[TV_FUSED], old_pz[TV_FUSED], old_u[TV_FUSED], old_sum[TV_FUSED], old_f[TV_FUSED];
    LAM_UNROLL for (int k = 0; k < TV_FUSED; k++)
        qx[k] = qy[k] = old_pz[k] = old_u[k] = old_sum[k] = old_f[k] = zero;
    LAM_UNROLL for (int k = 0; k < TV_F_SLOTS; k++)
        put(f_ring + k * TV_PATCH, zero);
    LAM_UNROLL for (int k = 0; k < VS * TV_FUSED; k++)
        put(sums + k * TV_PATCH, zero);

    const bool has_state = !p.is_first;
    patch f = load(F_PLANE(f_slot), source, true);
    patch sum = load(STATE(from_slot, TV_SUM), source, has_state), px = load(STATE(from_slot, TV_PX), source, has_state);
    patch py = load(STATE(from_slot, TV_PY), source, has_state), pz = load(STATE(from_slot, TV_PZ), source, has_state);
    if (FM == 1 && ASYNC)
        put(f_ring, f);
    float px_before[TV_ROWS], py_before[4];
    const int32_t left = max(thread - 1, 0), right = min(thread + 1, TV_THREADS - 1);
    const int32_t above = max(thread - TV_LANES, 0), below = min(thread + TV_LANES, TV_THREADS - 1);
    {
        LAM_LOCAL float4 *rows = shared + ((TV_FUSED * z_first + 1) & 1) * TV_EXCHANGE;
        LAM_LOCAL float *columns = (LAM_LOCAL float *)(rows + 2 * TV_THREADS);
        rows[thread] = pack(py.at[TV_ROWS - 1]);
        TV_EACH_ROW(r) columns[thread * TV_ROWS + r] = px.at[r][3];
        lam_barrier();
        unpack(py_before, rows[above]);
        TV_EACH_ROW(r) px_before[r] = columns[left * TV_ROWS + r];
    }

    for (int32_t z = z_first; z < out.z1 + TV_FUSED; z++) {
        const bool emits = z - TV_FUSED >= out.z0, has_next = z + 1 < z_end;
        LAM_GLOBAL float *const to = LAM_SPAN(float, 2) + to_slot * to_slot_floats + (p.copies_input ? to_plane : 0);
        const int32_t f_now = f_slot;
        f_slot = next_slot(f_slot, p.input.depth), from_slot = next_slot(from_slot, p.from.depth);
        patch next_f, next_sum, next_px, next_py, next_pz;
        if (ASYNC) {
            fetch(f_ring + next_slot(ring, TV_F_SLOTS) * TV_PATCH, F_PLANE(f_slot), source, has_next);
            LAM_UNROLL for (int c = 0; c < 4; c++)
                fetch(inbox + c * TV_PATCH, STATE(from_slot, c), source, has_next && has_state);
        }
        if (HINT) {
            hint(F_PLANE(HINT > 1 ? next_slot(f_slot, p.input.depth) : f_slot), source, z + HINT < z_end);
            LAM_UNROLL for (int c = 0; c < 4; c++)
                hint(STATE(HINT > 1 ? next_slot(from_slot, p.from.depth) : from_slot, c), source, z + HINT < z_end && has_state);
        }
        if (FM == 1 && !ASYNC)
            put(f_ring + ring * TV_PATCH, f);
        if (emits && p.is_last)
            store(to, target, old_u[TV_FUSED - 1]);
        if (emits && p.copies_input)
            store(to - to_plane, target, load(F_PLANE((z - TV_FUSED) % p.input.depth), source, true));

        LAM_UNROLL for (int k = 0; k < TV_FUSED; k++) {
            const tv_stage stage = p.stages[k];
            if (!ASYNC && k == LOAD_AT) {
                next_f = load(F_PLANE(f_slot), source, has_next);
                next_sum = load(STATE(from_slot, TV_SUM), source, has_next && has_state);
                next_px = load(STATE(from_slot, TV_PX), source, has_next && has_state);
                next_py = load(STATE(from_slot, TV_PY), source, has_next && has_state);
                next_pz = load(STATE(from_slot, TV_PZ), source, has_next && has_state);
            }
            if (FM == 1 && (k > 0 || ASYNC))
                f = get(f_ring + slot_before(ring, k, TV_F_SLOTS) * TV_PATCH);
            if (FM == 2 && k > 0)
                f = load(F_PLANE(slot_before(f_now, k, p.input.depth)), source, z - k >= z_first && z - k < z_end);
            const float step_z = (uint32_t)(z - k - 1) < (uint32_t)links ? stage.step : 0.0F;
            patch new_px, new_py;
            TV_EACH(r, i) {
                const float div = tv_divergence(px.at[r][i], i ? px.at[r][i ? i - 1 : 0] : px_before[r], py.at[r][i], r ? py.at[r ? r - 1 : 0][i] : py_before[i], pz.at[r][i], old_pz[k].at[r][i]);
                sum.at[r][i] = tv_accumulate(stage, sum.at[r][i], div);
                const float u = tv_extrapolate(stage, f.at[r][i], sum.at[r][i], div);
                const float qz = tv_ascend(old_pz[k].at[r][i], step_z, old_u[k].at[r][i], u);
                const float shrink = tv_shrink(qx[k].at[r][i], qy[k].at[r][i], qz);
                new_px.at[r][i] = qx[k].at[r][i] * shrink;
                new_py.at[r][i] = qy[k].at[r][i] * shrink;
                old_pz[k].at[r][i] = pz.at[r][i];
                pz.at[r][i] = qz * shrink;
                old_u[k].at[r][i] = u;
            }
            if (VS) {
                const patch t = get(sums + k * TV_PATCH); put(sums + k * TV_PATCH, sum); sum = t;
            } else {
                const patch t = old_sum[k]; old_sum[k] = sum; sum = t;
            }
            if (FM == 0 && k < TV_FUSED - 1) {
                const patch t = old_f[k]; old_f[k] = f; f = t;
            }
            if (k == TV_FUSED - 1) {
                if (emits && !p.is_last) {
                    store(to + TV_SUM * to_plane, target, sum);
                    store(to + TV_PX * to_plane, target, new_px);
                    store(to + TV_PY * to_plane, target, new_py);
                    store(to + TV_PZ * to_plane, target, pz);
                }
                if (ASYNC) {
                    fetch_wait();
                    sum = get(inbox + TV_SUM * TV_PATCH), new_px = get(inbox + TV_PX * TV_PATCH);
                    new_py = get(inbox + TV_PY * TV_PATCH), pz = get(inbox + TV_PZ * TV_PATCH);
                } else {
                    f = next_f, sum = next_sum, new_px = next_px, new_py = next_py, pz = next_pz;
                }
            }
            LAM_LOCAL float4 *rows = shared + ((TV_FUSED * z + k) & 1) * TV_EXCHANGE;
            LAM_LOCAL float *columns = (LAM_LOCAL float *)(rows + 2 * TV_THREADS);
            rows[thread] = pack(new_py.at[TV_ROWS - 1]);
            rows[TV_THREADS + thread] = pack(old_u[k].at[0]);
            TV_EACH_ROW(r) {
                columns[thread * TV_ROWS + r] = new_px.at[r][3];
                columns[(TV_THREADS + thread) * TV_ROWS + r] = old_u[k].at[r][0];
            }
            lam_barrier();
            float u_below[4], u_right[TV_ROWS];
            unpack(py_before, rows[above]);
            unpack(u_below, rows[TV_THREADS + below]);
            TV_EACH_ROW(r) {
                px_before[r] = columns[left * TV_ROWS + r];
                u_right[r] = columns[(TV_THREADS + right) * TV_ROWS + r];
            }
            TV_EACH(r, i) {
                const float u = old_u[k].at[r][i];
                const float step_y = (uint32_t)(y + r) < (uint32_t)(p.ny - 1) ? stage.step : 0.0F;
                const float along_x = tv_ascend(px.at[r][i], stage.step, u, i < 3 ? old_u[k].at[r][i < 3 ? i + 1 : 0] : u_right[r]);
                qx[k].at[r][i] = (uint32_t)(x + i) < (uint32_t)(p.nx - 1) ? along_x : 0.0F;
                qy[k].at[r][i] = tv_ascend(py.at[r][i], step_y, u, r < TV_ROWS - 1 ? old_u[k].at[r < TV_ROWS - 1 ? r + 1 : 0][i] : u_below[i]);
            }
            px = new_px, py = new_py;
        }
        if (emits)
            to_slot = next_slot(to_slot, p.to.depth);
        if (FM == 1)
            ring = next_slot(ring, TV_F_SLOTS);
    }
}
