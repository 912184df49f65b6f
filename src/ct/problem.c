#include "ct/problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ct/ray/ray.h"
#include "ops/registry.h"

#define DENOISE_ITERATIONS "20"

/* The passes. Those that serve both kinds of vector have the volume's first, and each subset has the last
 * two. */
enum {
    BLEND,
    SQUARES = BLEND + 2,
    DENOISE = SQUARES + 2,
    PROJECT,
    TRANSPOSE,
};

static lam_pass *subset_pass(const lam_problem *p, int kind, int64_t subset)
{
    return &p->passes[kind + 2 * subset];
}

/* ---- Subsets ---- */

static int64_t first_view(const lam_problem *p, int64_t subset)
{
    const int64_t views = p->geometry->sinograms[LAM_VIEW];
    return subset * (views / p->subsets) + lam_min(subset, views % p->subsets);
}

/* The view that is stored in this place. The first subsets have one view more than the others. */
static int64_t view_at(const lam_problem *p, int64_t place)
{
    const int64_t views = p->geometry->sinograms[LAM_VIEW], least = views / p->subsets;
    const int64_t subset = lam_max(place / (least + 1), (place - views % p->subsets) / least);
    return subset + (place - first_view(p, subset)) * p->subsets;
}

static lam_vector part_of(const lam_problem *p, const lam_source *sinograms, int64_t subset)
{
    if (!sinograms)
        return (lam_vector){0};
    return lam_stash_slice((const lam_vector *)sinograms, LAM_VIEW, first_view(p, subset),
                           first_view(p, subset + 1));
}

static lam_source *source_of(lam_vector *vector)
{
    return vector && vector->source.type ? &vector->source : NULL;
}

typedef struct dealer {
    lam_source source;
    const lam_problem *problem;
} dealer;

static lam_status read_dealt(lam_source *source, lam_box box, void *voxels, lam_error *err)
{
    const lam_problem *p = ((dealer *)source)->problem;
    float *row = voxels;
    for (int64_t z = box.lo[LAM_ROW]; z < box.hi[LAM_ROW]; z++)
        for (int64_t place = box.lo[LAM_VIEW]; place < box.hi[LAM_VIEW]; place++) {
            const int64_t view = view_at(p, place);
            const lam_box one = lam_box_with(lam_box_with(box, LAM_VIEW, view, view + 1), LAM_ROW, z, z + 1);
            LAM_TRY(lam_source_read(p->run->input, one, row, err));
            row += lam_box_extent(box, LAM_COLUMN);
        }
    return LAM_OK;
}

/* The input is a stash, and so one site, in which a subset's views are evenly spaced. */
static lam_site locate_dealt(const lam_source *source, lam_box *box)
{
    const lam_problem *p = ((const dealer *)source)->problem;
    const int64_t view = view_at(p, box->lo[LAM_VIEW]);
    lam_box first = lam_box_with(*box, LAM_VIEW, view, view + 1);
    lam_site site = p->run->input->type->locate(p->run->input, &first);
    site.stride[LAM_VIEW] *= p->subsets;
    box->hi[LAM_VIEW] = lam_min(box->hi[LAM_VIEW], first_view(p, view % p->subsets + 1));
    return site;
}

/* ---- Setting up ---- */

static lam_status create_subset(lam_problem *p, int64_t subset, lam_error *err)
{
    lam_geometry *part = &p->parts[subset];
    const int64_t first = first_view(p, subset), views = first_view(p, subset + 1) - first;
    *part = *p->geometry;
    part->sinograms[LAM_VIEW] = views;
    part->poses = malloc(views * sizeof *part->poses);
    if (!part->poses)
        return lam_fail_memory(err, "a solver");
    for (int64_t i = 0; i < views; i++)
        part->poses[i] = p->geometry->poses[view_at(p, first + i)];

    LAM_TRY(lam_pass_create(subset_pass(p, PROJECT, subset), part->volume,
                            (lam_op *[]){lam_ray_project_create(part, 1), lam_blend_create(1)}, 2, err));
    return lam_pass_create(
        subset_pass(p, TRANSPOSE, subset), part->sinograms,
        (lam_op *[]){lam_blend_create(1), lam_ray_adjoint_create(part, 1), lam_blend_create(2)}, 3, err);
}

static lam_status create_denoising(lam_problem *p, lam_error *err)
{
    lam_op *denoise = lam_op_create(&lam_op_denoise);
    if (denoise) { /* neither can fail; the weight only stops it from asking for a sample */
        lam_options_set(lam_op_denoise.options, denoise, "", "iterations", DENOISE_ITERATIONS, NULL);
        lam_options_set(lam_op_denoise.options, denoise, "", "weight", "1", NULL);
    }
    return lam_pass_create(&p->passes[DENOISE], p->geometry->volume,
                           (lam_op *[]){denoise, lam_blend_create(0)}, 2, err);
}

lam_status lam_problem_create(lam_problem *p, const lam_geometry *geometry, int64_t subsets, bool denoises,
                              lam_error *err)
{
    p->geometry = geometry;
    p->parts = calloc(subsets, sizeof *p->parts);
    p->passes = calloc(PROJECT + 2 * subsets, sizeof *p->passes);
    if (!p->parts || !p->passes)
        return lam_fail_memory(err, "a solver");
    p->subsets = subsets;
    p->pass_count = PROJECT + 2 * subsets;

    for (int kind = 0; kind < 2; kind++) {
        const int64_t *size = kind ? geometry->sinograms : geometry->volume;
        LAM_TRY(lam_pass_create(&p->passes[BLEND + kind], size, (lam_op *[]){lam_blend_create(1)}, 1, err));
        LAM_TRY(
            lam_pass_create(&p->passes[SQUARES + kind], size, (lam_op *[]){lam_squares_create()}, 1, err));
    }
    for (int64_t subset = 0; subset < subsets; subset++)
        LAM_TRY(create_subset(p, subset, err));
    return denoises ? create_denoising(p, err) : LAM_OK;
}

void lam_problem_release(lam_problem *p)
{
    for (int64_t i = 0; i < p->pass_count; i++)
        lam_pass_release(&p->passes[i]);
    for (int64_t i = 0; i < p->subsets; i++)
        free(p->parts[i].poses);
    free(p->passes);
    free(p->parts);
}

/* ---- Vectors ---- */

/* Takes room for the vectors from the device's budget, if what remains still lets the passes run well. */
static lam_status claim_shelf(lam_problem *p, int64_t bytes, lam_error *err)
{
    lam_budget *budget = &p->run->budget;
    lam_worker *worker = p->run->workers;
    int64_t least;
    if (budget->workers > 1 || budget->fleet || bytes > budget->device_bytes / 4 * 3)
        return LAM_OK;
    LAM_TRY(lam_passes_least_bytes(p->passes, p->pass_count, budget, &least, err));
    if (bytes > budget->device_bytes - 2 * least)
        return LAM_OK;
    budget->device_bytes -= bytes;
    lam_worker_limit(worker, budget->device_bytes);
    LAM_TRY(lam_kernel_load(worker->device, &lam_window_copy_kernel, err));
    return lam_pool_create(worker->device, bytes, &worker->shelf, err);
}

static lam_status create_vector(lam_problem *p, lam_vector *vector, const int64_t size[3], lam_error *err)
{
    lam_run *run = p->run;
    if (run->workers->shelf)
        return lam_stash_create_on_device(vector, size, run->workers->shelf, err);
    const int64_t bytes = lam_box_voxels(lam_box_of(size)) * (int64_t)sizeof(float);
    const lam_keep keep = lam_budget_keep(&run->budget, bytes);
    run->budget.spill_bytes -= keep == LAM_KEEP_FILE ? 0 : bytes;
    run->solver_host_bytes += keep == LAM_KEEP_FILE ? 0 : bytes;
    return lam_run_create_stash(run, lam_box_of(size), 1, keep, vector, err);
}

lam_status lam_problem_begin(lam_problem *p, lam_run *run, int volumes, int sinograms, int64_t projections,
                             lam_error *err)
{
    const lam_geometry *g = p->geometry;
    p->run = run;
    p->budget = run->budget;
    p->share = run->share / (double)(projections * p->subsets);
    const int64_t rows =
        lam_max(g->volume[LAM_Y] * g->volume[LAM_Z], g->sinograms[LAM_VIEW] * g->sinograms[LAM_ROW]);
    p->row_sums = malloc(rows * sizeof *p->row_sums);
    if (!p->row_sums)
        return lam_fail_memory(err, "a solver");

    LAM_TRY(claim_shelf(
        p, volumes * lam_stash_device_bytes(g->volume) + sinograms * lam_stash_device_bytes(g->sinograms),
        err));
    for (int i = 0; i < volumes; i++)
        LAM_TRY(create_vector(p, &p->volumes[i], g->volume, err));
    for (int i = 0; i < sinograms; i++)
        LAM_TRY(create_vector(p, &p->sinograms[i], g->sinograms, err));

    const lam_source_class dealing = {"subsets", read_dealt,
                                      .locate = lam_source_is_resident(run->input) ? locate_dealt : NULL};
    dealer dealt = {{&dealing, run->input->name, run->input->volume}, p};
    lam_pass *copy = &p->passes[BLEND + 1];
    lam_blend_set(copy->ops[0], (lam_blend){.gain = 1});
    return lam_pass_run(copy, run, 0, p->subsets > 1 ? &dealt.source : run->input, &p->sinograms[0].sink,
                        err);
}

lam_status lam_problem_end(lam_problem *p, lam_status status)
{
    for (int i = 0; i < LAM_MAX_VECTORS; i++) {
        lam_stash_release(&p->volumes[i]);
        lam_stash_release(&p->sinograms[i]);
    }
    free(p->row_sums);
    p->run->budget = p->budget;
    if (!status) { /* else queued work may still use it, and it goes with the worker */
        lam_pool_destroy(p->run->workers->shelf);
        p->run->workers->shelf = NULL;
    }
    return status;
}

/* ---- Passes ---- */

static lam_status run_pass(lam_problem *p, lam_pass *pass, double share, lam_vector *to, lam_vector *from,
                           lam_blend blend, lam_error *err)
{
    lam_blend_set(pass->ops[pass->count - 1], blend);
    return lam_pass_run(pass, p->run, share, source_of(from), &to->sink, err);
}

lam_status lam_problem_project(lam_problem *p, int64_t subset, lam_vector *to, lam_vector *x, lam_blend blend,
                               lam_error *err)
{
    lam_vector part = part_of(p, &to->source, subset), addend = part_of(p, blend.addend, subset);
    blend.addend = source_of(&addend);
    return run_pass(p, subset_pass(p, PROJECT, subset), p->share, &part, x, blend, err);
}

lam_status lam_problem_transpose(lam_problem *p, int64_t subset, lam_vector *to, lam_vector *y,
                                 lam_blend before, lam_blend blend, lam_error *err)
{
    lam_pass *pass = subset_pass(p, TRANSPOSE, subset);
    lam_vector part = part_of(p, source_of(y), subset), divisor = part_of(p, before.divisor, subset);
    before.divisor = source_of(&divisor);
    lam_blend_set(pass->ops[0], before);
    return run_pass(p, pass, p->share, to, &part, blend, err);
}

static bool is_sinograms(const lam_problem *p, const lam_vector *vector)
{
    return memcmp(vector->sink.volume.size, p->geometry->volume, sizeof p->geometry->volume) != 0;
}

lam_status lam_problem_blend(lam_problem *p, lam_vector *to, lam_vector *from, lam_blend blend,
                             lam_error *err)
{
    return run_pass(p, &p->passes[BLEND + is_sinograms(p, to)], 0, to, from, blend, err);
}

lam_status lam_problem_set_weight(lam_problem *p, double weight, lam_error *err)
{
    lam_op *denoise = p->passes[DENOISE].ops[0];
    char text[32];
    lam_format(text, sizeof text, "%.17g", weight);
    LAM_TRY(lam_options_set(lam_op_denoise.options, denoise, "", "weight", text, err));
    return lam_op_denoise.measure(denoise, &(lam_findings){.notices = p->run->notices}, err);
}

lam_status lam_problem_denoise(lam_problem *p, lam_vector *to, lam_vector *x, lam_blend blend, lam_error *err)
{
    return run_pass(p, &p->passes[DENOISE], 0, to, x, blend, err);
}

lam_status lam_problem_norm(lam_problem *p, lam_vector *vector, double *norm, lam_error *err)
{
    const int64_t *size = vector->sink.volume.size;
    const lam_array rows = {sizeof rows, p->row_sums, LAM_F32, {1, size[LAM_Y], size[LAM_Z]}};
    const int64_t bytes = size[LAM_Y] * size[LAM_Z] * (int64_t)sizeof *p->row_sums;
    memset(p->row_sums, 0, bytes); /* where other ranks fill them in */
    lam_sink *sink;
    LAM_TRY(lam_sink_create_array(&rows, &sink, err));
    const lam_status status =
        lam_pass_run(&p->passes[SQUARES + is_sinograms(p, vector)], p->run, 0, &vector->source, sink, err);
    lam_sink_close(sink, false);
    if (status == LAM_ERR_DATA)
        return lam_fail(err, status, "reconstruct: the solver's sums overflow float32; scale the data down");
    LAM_TRY(status);
    LAM_TRY(lam_ranks_unite(p->run->ranks, p->row_sums, bytes, err));

    double sum = 0;
    for (int64_t i = 0; i < size[LAM_Y] * size[LAM_Z]; i++)
        sum += p->row_sums[i];
    *norm = sqrt(sum);
    return LAM_OK;
}
