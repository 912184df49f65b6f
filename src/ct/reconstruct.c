/* The step from a scan to a volume: its options, and the choice of the operations that stand for it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/json.h"
#include "cryo/tilt.h"
#include "ct/fbp.h"
#include "ct/raw.h"
#include "ct/registry.h"
#include "ct/solver.h"
#include "ops/cryo/tilt/trim.h"

#define ANGSTROM_PER_MM 1e7
#define VIEWS_PER_SUBSET 20
#define MOST_TRIALS 1000

enum {
    FILTER_AUTO,
    FILTER_RAMP, /* and the other tapers, in their order */
    FILTER_NONE = FILTER_RAMP + LAM_TAPER_PARZEN + 1,
};

struct reconstruct {
    lam_op op;
    lam_rig rig;
    int64_t size[3];
    char *flat, *dark, *keys;
    double zingers, rings, delta_over_beta, energy_kev, distance_mm;
    int filter;
    double cutoff, radius, sweep[3];
    lam_solving solving;
    lam_tilt tilt;

    lam_scan *scan;
    lam_source earlier_step; /* stands for the projections where they come through a chain */
    lam_fbp fbp;
};

static const char *const method_names[] = {"fbp", "sirt", "os-sart", "cgls", "fista-tv", "none", NULL};
static const char *const filter_names[] = {"auto", "ramp",   "shepp-logan", "cosine", "hamming",
                                           "hann", "parzen", "none",        NULL};

#define FIELD(name) offsetof(struct reconstruct, name)

static const lam_option options[] = {
    {"method", LAM_OPTION_CHOICE, FIELD(solving.method), "fbp", .choices = method_names,
     .placeholder = "NAME", .help = "fbp is FDK in a cone beam; none writes the prepared projections"},
    {"size", LAM_OPTION_INTEGERS, FIELD(size), NULL, 1, LAM_MAX_AXIS, .placeholder = "X,Y,Z",
     .is_per_axis = true, .help = "of the volume; by default columns, columns, rows"},
    LAM_RIG_OPTIONS(struct reconstruct),
    {"center-sweep", LAM_OPTION_REALS, FIELD(sweep), NULL, -1e7, 1e7, .placeholder = "A,B[,STEP]",
     .help = "write the middle slice once for each centre from A to B"},
    {"flat", LAM_OPTION_TEXT, FIELD(flat), .placeholder = "FILE|NUMBER", .takes_array = true,
     .help = "the open beam, which makes the input counts rather than line integrals"},
    {"dark", LAM_OPTION_TEXT, FIELD(dark), .placeholder = "FILE|NUMBER", .takes_array = true,
     .help = "the counts with no beam"},
    {"keys", LAM_OPTION_TEXT, FIELD(keys), .placeholder = "FILE", .takes_array = true,
     .help = "for each frame 0 (projection), 1 (flat), 2 (dark) or 3 (skip), where the scan's are not found"},
    {"zingers", LAM_OPTION_REAL, FIELD(zingers), "auto", 0, 100, .placeholder = "SHARE",
     .help = "replace counts that outshine their neighbours by this share; auto is 0.2, and 0 is off"},
    {"rings", LAM_OPTION_REAL, FIELD(rings), "auto", 0, LAM_RINGS_MOST_WIDTH, .placeholder = "WIDTH",
     .help = "remove rings up to this many columns wide; auto does so for counts alone, and 0 is off"},
    {"paganin", LAM_OPTION_REAL, FIELD(delta_over_beta), NULL, 0, 1e7, .above_min = true,
     .placeholder = "RATIO", .help = "retrieve the phase, for a sample with this delta / beta"},
    {"energy", LAM_OPTION_REAL, FIELD(energy_kev), NULL, 0, 1e6, .above_min = true, .placeholder = "KEV",
     .help = "of the beam, for --paganin"},
    {"distance", LAM_OPTION_REAL, FIELD(distance_mm), NULL, 0, 1e9, .above_min = true, .placeholder = "MM",
     .help = "from the sample to the detector, for --paganin"},
    {"filter", LAM_OPTION_CHOICE, FIELD(filter), "auto", .choices = filter_names, .placeholder = "NAME",
     .help = "for fbp, from sharp to smooth; auto is ramp, and none gives the plain back-projection"},
    {"cutoff", LAM_OPTION_REAL, FIELD(cutoff), NULL, 0, 1, .above_min = true, .placeholder = "SHARE",
     .help = "where the filter ends, as a share of the Nyquist frequency"},
    {"radius", LAM_OPTION_REAL, FIELD(radius), "auto", 0, 1e9, .placeholder = "VOXELS",
     .help = "fbp leaves zeros farther from the axis; auto is a cone's field of view, and 0 is no limit"},
    {"iterations", LAM_OPTION_INTEGER, FIELD(solving.iterations), "auto", 1, 1000000, .placeholder = "N",
     .help = "auto is 100 for sirt and fista-tv, 10 for os-sart and 20 for cgls"},
    {"subsets", LAM_OPTION_INTEGER, FIELD(solving.subsets), "auto", 1, LAM_MAX_AXIS, .placeholder = "N",
     .help = "for os-sart; auto has about 20 views in each"},
    {"relaxation", LAM_OPTION_REAL, FIELD(solving.relaxation), NULL, 0, 1.99, .above_min = true,
     .placeholder = "R", .help = "the length of the steps of sirt and os-sart; by default 1"},
    {"weight", LAM_OPTION_REAL, FIELD(solving.weight), "auto", 0, 1e20, .placeholder = "W",
     .help = "of the denoising in each iteration of fista-tv, in the result's units"},
    {"nonnegative", LAM_OPTION_FLAG, FIELD(solving.is_nonnegative),
     .help = "allow no negative voxel, in sirt, os-sart and fista-tv"},
    LAM_TILT_OPTIONS(FIELD(tilt)),
    {0},
};

/* ---- Options ---- */

#define BY(method) (1U << LAM_METHOD_##method)

static bool is_tilt(const struct reconstruct *r)
{
    return r->rig.beam == LAM_BEAM_TILT;
}

static bool suits_geometry(const struct reconstruct *r, const lam_option *option)
{
    static const char *const shared[] = {"geometry",   "angles", "angle-range", "pixel-size",
                                         "voxel-size", "size",   "filter",      "cutoff"};
    if (option->offset - FIELD(tilt) < sizeof r->tilt)
        return is_tilt(r);
    bool is_shared = option->offset - FIELD(solving) < sizeof r->solving;
    for (int i = 0; i < LAM_COUNT(shared); i++)
        is_shared |= strcmp(option->name, shared[i]) == 0;
    return is_shared || !is_tilt(r);
}

/* An option that the geometry or the method would ignore is a mistake, but one script may give every method
 * --iterations. */
static lam_status check_options(struct reconstruct *r, lam_error *err)
{
    for (const lam_option *option = options; option->name; option++)
        if (!suits_geometry(r, option) && lam_option_is_changed(option, r))
            return lam_fail(err, LAM_ERR_USAGE, "--%s %s --geometry tilt", option->name,
                            is_tilt(r) ? "is for CT scans, and means nothing to"
                                       : "is for a tilt series; add");

    lam_solving *s = &r->solving;
    if (s->method == LAM_METHOD_FBP && s->iterations) {
        lam_notice(&r->op.scene->notices, "--iterations is ignored, since the method is fbp");
        s->iterations = 0;
    }
    const unsigned sart = BY(SIRT) | BY(OS_SART);
    const struct {
        const char *name;
        bool is_given;
        unsigned methods;
    } uses[] = {
        {"filter", r->filter != FILTER_AUTO, BY(FBP)},
        {"cutoff", !isnan(r->cutoff), BY(FBP)},
        {"radius", !isnan(r->radius), BY(FBP)},
        {"center-sweep", !isnan(r->sweep[0]), BY(FBP)},
        {"iterations", s->iterations != 0, sart | BY(CGLS) | BY(FISTA_TV)},
        {"subsets", s->subsets != 0, BY(OS_SART)},
        {"relaxation", !isnan(s->relaxation), sart},
        {"weight", !isnan(s->weight), BY(FISTA_TV)},
        {"nonnegative", s->is_nonnegative, sart | BY(FISTA_TV)},
        {"size", r->size[0] != 0, ~BY(NONE)},
    };
    for (int i = 0; i < LAM_COUNT(uses); i++) {
        if (!uses[i].is_given || uses[i].methods >> s->method & 1)
            continue;
        char others[128] = "";
        for (int m = 0; method_names[m]; m++)
            if (uses[i].methods >> m & 1)
                lam_append(others, sizeof others, "%s%s", *others ? ", " : "", method_names[m]);
        return lam_fail(err, LAM_ERR_USAGE, "--%s means nothing to --method %s; it is for %s", uses[i].name,
                        method_names[s->method], others);
    }
    if (!isnan(r->cutoff) && r->filter == FILTER_NONE)
        return lam_fail(err, LAM_ERR_USAGE, "--cutoff means nothing to --filter none");
    if (isnan(r->delta_over_beta) && !(isnan(r->energy_kev) && isnan(r->distance_mm)))
        return lam_fail(err, LAM_ERR_USAGE, "--energy and --distance serve --paganin alone; give that too");
    if (!isnan(r->sweep[0]) && (r->rig.center_text || r->rig.vectors))
        return lam_fail(err, LAM_ERR_USAGE, "--center-sweep sets the centres; leave --%s out",
                        r->rig.vectors ? "vectors" : "center");
    return LAM_OK;
}

static lam_status count_trials(const double sweep[3], lam_trials *trials, lam_error *err)
{
    const double step = isnan(sweep[2]) ? 1 : sweep[2],
                 count = floor((sweep[1] - sweep[0]) / step + 1e-6) + 1;
    if (!(step > 0 && count >= 1 && count <= MOST_TRIALS))
        return lam_fail(err, LAM_ERR_USAGE,
                        "--center-sweep takes a lowest and a highest centre and a step, such as "
                        "290,300,0.5, for at most %d trials",
                        MOST_TRIALS);
    *trials = (lam_trials){sweep[0], step, (int64_t)count};
    return LAM_OK;
}

/* ---- The scan ---- */

static lam_status reconstruct_open(lam_op *op, const char *path, lam_source *frames, lam_source **out,
                                   lam_error *err)
{
    struct reconstruct *r = (struct reconstruct *)op;
    LAM_TRY(check_options(r, err));
    if (is_tilt(r))
        return lam_tilt_open(&r->tilt, op->scene, path, frames, out, err);
    const lam_scan_params params = {
        .source = *op->scene->files,
        .angles = r->rig.angles,
        .keys = r->keys,
        .flat = r->flat,
        .dark = r->dark,
        .is_sinogram = r->rig.is_sinogram,
        .needs_no_angles = r->rig.vectors || !isnan(r->rig.angle_range[0]),
    };
    LAM_TRY(path ? lam_scan_open(path, &params, &r->scan, err)
                 : lam_scan_open_source(frames, &params, &r->scan, err));
    *out = r->scan->projections;
    return LAM_OK;
}

static bool is_raw_scan(const char *path)
{
    lam_scan *scan = NULL;
    const bool is_raw = path &&
                        !lam_scan_open(path, &(lam_scan_params){.needs_no_angles = true}, &scan, NULL) &&
                        scan->is_raw;
    lam_scan_close(scan);
    return is_raw;
}

static lam_status open_earlier_step(struct reconstruct *r, lam_error *err)
{
    static const lam_source_class unreadable = {.format = "step"};
    lam_source *projections;
    r->earlier_step = (lam_source){&unreadable, "the step before reconstruct", r->op.in, "f32"};
    if (r->keys)
        return lam_fail(err, LAM_ERR_USAGE, "--keys needs reconstruct to be the chain's first step");
    if (!r->flat && is_raw_scan(r->op.scene->input_path))
        lam_notice(&r->op.scene->notices,
                   "%s: has flats, which reconstruct sees only as a chain's first step; here it takes its "
                   "input as line integrals",
                   r->op.scene->input_path);
    return reconstruct_open(&r->op, NULL, &r->earlier_step, &projections, err);
}

static void settle_size(struct reconstruct *r)
{
    const lam_scan *scan = r->scan;
    r->size[LAM_X] = r->size[LAM_X] ? r->size[LAM_X] : scan->columns;
    r->size[LAM_Y] = r->size[LAM_Y] ? r->size[LAM_Y] : r->size[LAM_X];
    r->size[LAM_Z] = r->size[LAM_Z] ? r->size[LAM_Z] : scan->rows;
    memcpy(r->rig.geometry.volume, r->size, sizeof r->size);
}

static lam_status settle_geometry(struct reconstruct *r, const lam_raw *raw, lam_error *err)
{
    lam_rig *rig = &r->rig;
    lam_geometry *g = &rig->geometry;
    if (!isnan(r->sweep[0])) {
        rig->center = NAN;
        return lam_rig_pose(rig, r->sweep[0], g, err);
    }
    if (rig->seeks_center && r->earlier_step.type)
        return lam_fail(
            err, LAM_ERR_USAGE,
            "reconstruct can find the centre only as a chain's first step; give --center a column");
    if (rig->seeks_center)
        LAM_TRY(lam_raw_find_center(raw, rig, err));
    return lam_rig_pose(rig, rig->center, g, err);
}

/* ---- Preparation ---- */

static lam_status add_paganin(struct reconstruct *r, lam_error *err)
{
    const lam_rig *rig = &r->rig;
    const bool is_cone = rig->geometry.is_cone && !rig->vectors;
    if (isnan(r->energy_kev))
        r->energy_kev = r->scan->geometry.energy_kev;
    if (isnan(r->distance_mm))
        r->distance_mm =
            is_cone ? rig->source_detector - rig->source_origin : r->scan->geometry.propagation_mm;
    const char *missing = !(r->energy_kev > 0)    ? "energy"
                          : !(r->distance_mm > 0) ? "distance"
                          : !rig->is_in_mm        ? rig->vectors ? "voxel-size" : "pixel-size"
                                                  : NULL;
    if (missing)
        return lam_fail(err, LAM_ERR_USAGE, "--paganin needs --%s, which the scan does not give", missing);

    /* A cone's image is a parallel one's, magnified. */
    double m[3][4], at_center = 0;
    const lam_geometry *g = &rig->geometry;
    lam_geometry_matrix(g, 0, m);
    for (int i = 0; i < 4; i++)
        at_center += m[2][i] * (i < 3 ? (double)(g->volume[i] - 1) / 2 : 1);
    lam_paganin_params params;
    for (int i = 0; i < 2; i++) {
        const double *step = i ? g->poses->up : g->poses->across;
        params.length[i] = lam_paganin_length(r->delta_over_beta, r->energy_kev, r->distance_mm * at_center,
                                              sqrt(lam_dot(step, step)) * rig->voxel * at_center);
    }
    return lam_op_append(&r->op, lam_paganin_create(&params), err);
}

/* Before the search for the centre, which would blame bad flats on the sample. */
static lam_status add_normalization(struct reconstruct *r, lam_raw *raw, lam_error *err)
{
    if (r->scan->is_raw) {
        raw->fields.zingers = r->zingers = isnan(r->zingers) ? LAM_ZINGERS_DEFAULT : r->zingers;
        r->rings = isnan(r->rings) ? LAM_RINGS_DEFAULT_WIDTH : r->rings;
        const lam_status status = lam_op_append(&r->op, lam_normalize_create(&raw->fields), err);
        if (status)
            lam_error_prefix(err, "%s", r->scan->projections->name);
        LAM_TRY(status);
    } else if (r->zingers > 0) {
        return lam_fail(err, LAM_ERR_USAGE,
                        "--zingers works on counts, but the input is line integrals; give --flat");
    }
    return LAM_OK;
}

static lam_status add_preparation(struct reconstruct *r, lam_error *err)
{
    if (r->rings > 0) {
        lam_rings_params params = {(int)ceil(r->rings), {NAN, NAN}};
        if (isnan(r->sweep[0]))
            lam_rings_find_axis(&r->rig.geometry, params.axis);
        LAM_TRY(lam_op_append(&r->op, lam_rings_create(&params), err));
    }
    return isnan(r->delta_over_beta) ? LAM_OK : add_paganin(r, err);
}

/* ---- Methods ---- */

/* Beyond its field of view a cone has no data, and leaving that out saves a fifth of the time and of the
 * memory. */
static lam_status choose_radius(struct reconstruct *r, lam_error *err)
{
    const lam_rig *rig = &r->rig;
    if (r->filter == FILTER_NONE || is_tilt(r) || rig->vectors || !isnan(r->sweep[0]) || fabs(rig->lean) > 5)
        return LAM_OK;
    double radius;
    LAM_TRY(lam_field_radius(&rig->geometry, &radius, err));
    if (isnan(r->radius) && rig->geometry.is_cone)
        r->radius = ceil(radius);
    if (radius > 0.6 * (double)r->scan->columns && r->size[LAM_X] == r->scan->columns &&
        !(r->radius < radius))
        lam_notice(&r->op.scene->notices,
                   "the scan sees a field %.0f voxels wide; --size %.0f would hold all of it",
                   2 * floor(radius), 2 * floor(radius));
    return LAM_OK;
}

static lam_status add_fbp(struct reconstruct *r, double scale, lam_error *err)
{
    r->filter = r->filter == FILTER_AUTO ? FILTER_RAMP : r->filter;
    LAM_TRY(choose_radius(r, err));
    r->fbp = (lam_fbp){
        .ramp = {&r->rig.geometry, (lam_taper)(r->filter - FILTER_RAMP), isnan(r->cutoff) ? 1 : r->cutoff,
                 scale, isnan(r->radius) ? 0 : r->radius},
        .is_unfiltered = r->filter == FILTER_NONE,
    };
    if (!is_tilt(r)) /* whose missing wedge is no news */
        r->fbp.ramp.notices = r->op.scene->notices;
    if (!isnan(r->sweep[0])) {
        lam_trials trials;
        LAM_TRY(count_trials(r->sweep, &trials, err));
        lam_notice(&r->op.scene->notices, "slice i, from 0, has the centre %g + %g i", trials.first,
                   trials.step);
        return lam_op_append(&r->op, lam_center_sweep_create(&r->rig, &r->fbp, trials), err);
    }

    lam_op *ops[2];
    int count;
    LAM_TRY(lam_fbp_create(&r->fbp, ops, &count, err));
    lam_status status = LAM_OK;
    for (int i = 0; i < count; i++)
        if (status)
            lam_op_destroy(ops[i]);
        else
            status = lam_op_append(&r->op, ops[i], err);
    return status;
}

static lam_status add_solver(struct reconstruct *r, double scale, lam_error *err)
{
    static const int64_t iterations[] = {[LAM_METHOD_SIRT] = 100,
                                         [LAM_METHOD_OS_SART] = 10,
                                         [LAM_METHOD_CGLS] = 20,
                                         [LAM_METHOD_FISTA_TV] = 100};
    lam_solving *s = &r->solving;
    const int64_t views = r->rig.geometry.sinograms[LAM_VIEW];
    if (s->subsets > views)
        return lam_fail(err, LAM_ERR_USAGE, "--subsets is %" PRId64 ", but there are only %" PRId64 " views",
                        s->subsets, views);
    if (s->method == LAM_METHOD_OS_SART && !s->subsets)
        s->subsets = lam_div_up(views, VIEWS_PER_SUBSET);
    if (isnan(s->relaxation) && (s->method == LAM_METHOD_SIRT || s->method == LAM_METHOD_OS_SART))
        s->relaxation = 1;
    s->iterations = s->iterations ? s->iterations : iterations[s->method];
    return lam_op_append(&r->op, lam_solver_create(&r->rig.geometry, scale, s), err);
}

static lam_status add_method(struct reconstruct *r, double voxel, lam_error *err)
{
    if (r->solving.method == LAM_METHOD_NONE)
        return LAM_OK;
    return r->solving.method == LAM_METHOD_FBP ? add_fbp(r, 1 / voxel, err) : add_solver(r, 1 / voxel, err);
}

/* ---- The step ---- */

static lam_status prepare_tilt(struct reconstruct *r, lam_error *err)
{
    lam_rig *rig = &r->rig;
    const lam_tilt_setting setting = {rig->angles, rig->angle_range, rig->pixel,
                                      &rig->voxel, r->size,          r->solving.method != LAM_METHOD_NONE};
    double voxel;
    rig->center = NAN;
    r->solving.is_mostly_noise = true;
    LAM_TRY(check_options(r, err));
    LAM_TRY(lam_tilt_prepare(&r->tilt, &r->op, &setting, &rig->geometry, &voxel, err));
    const bool iterates = setting.has_volume && r->solving.method != LAM_METHOD_FBP;
    const int64_t margin = iterates ? lam_tilt_widen(&rig->geometry) : 0;
    LAM_TRY(add_method(r, voxel, err));
    if (margin)
        LAM_TRY(lam_op_append(&r->op, lam_trim_create(margin), err));
    r->op.out.is_phase_flipped = r->tilt.defocus != NULL;
    if (setting.has_volume)
        lam_rig_sign(rig, &r->op);
    return LAM_OK;
}

static lam_status add_operations(struct reconstruct *r, lam_raw *raw, lam_error *err)
{
    LAM_TRY(lam_raw_read(raw, r->scan, r->op.scene, err));
    LAM_TRY(add_normalization(r, raw, err));
    LAM_TRY(settle_geometry(r, raw, err));
    LAM_TRY(add_preparation(r, err));
    return add_method(r, lam_rig_voxel(&r->rig), err);
}

static lam_status describe_volume(struct reconstruct *r, lam_error *err)
{
    lam_op *op = &r->op;
    const lam_rig *rig = &r->rig;
    const double pixel = op->in.voxel_is_nominal || rig->vectors ? 0 : op->in.voxel_angstrom[LAM_X];
    const double voxel = lam_rig_voxel(rig) * (rig->is_in_mm ? ANGSTROM_PER_MM : pixel);
    op->out = (lam_volume){
        .dtype = LAM_F32, .voxel_angstrom = {voxel, voxel, voxel}, .is_stack = !isnan(r->sweep[0])};
    lam_trials trials = {.count = r->size[LAM_Z]};
    if (!isnan(r->sweep[0]))
        LAM_TRY(count_trials(r->sweep, &trials, err));
    memcpy(op->out.size, (int64_t[]){r->size[LAM_X], r->size[LAM_Y], trials.count}, sizeof op->out.size);
    return LAM_OK;
}

static lam_status reconstruct_prepare(lam_op *op, lam_error *err)
{
    struct reconstruct *r = (struct reconstruct *)op;
    if (is_tilt(r))
        return prepare_tilt(r, err);
    if (!r->scan)
        LAM_TRY(open_earlier_step(r, err));
    const lam_scan *scan = r->scan;
    if (scan->views == 1 && scan->rows > 1 && !scan->is_sinogram)
        lam_notice(&op->scene->notices,
                   "%s: is read as one view of %" PRId64 " rows; if the rows are the views, add --sinogram",
                   scan->projections->name, scan->rows);
    memcpy(r->rig.geometry.sinograms, (int64_t[]){scan->columns, scan->views, scan->rows},
           sizeof op->in.size);
    LAM_TRY(lam_rig_settle(&r->rig, scan, &op->scene->notices, err));

    settle_size(r);
    if (r->solving.method != LAM_METHOD_NONE)
        LAM_TRY(describe_volume(r, err));
    if (op->scene->wants_outline)
        return LAM_OK;

    op->swaps_input = !scan->is_sinogram;
    lam_raw raw;
    const lam_status status = add_operations(r, &raw, err);
    lam_raw_close(&raw);
    LAM_TRY(status);
    if (r->solving.method == LAM_METHOD_NONE)
        op->swaps_output = op->swaps_input;
    else
        lam_rig_sign(&r->rig, op);
    return LAM_OK;
}

static bool reconstruct_report(const lam_op *op, json_t *step)
{
    const struct reconstruct *r = (const struct reconstruct *)op;
    const lam_solving *s = &r->solving;
    if (r->filter == FILTER_AUTO)
        json_object_del(step, "filter");
    if (!r->tilt.dose && !r->tilt.defocus)
        json_object_del(step, "voltage");
    if (!r->tilt.defocus) {
        json_object_del(step, "cs");
        json_object_del(step, "amplitude_contrast");
    }
    for (int i = 0; i < op->inner_count; i++)
        if (op->inner[i]->type->report && !op->inner[i]->type->report(op->inner[i], step))
            return false;
    if (!lam_rig_report(&r->rig, step))
        return false;
    if (!s->residuals)
        return true;
    json_t *list = json_array();
    for (int64_t i = 0; i < s->iterations; i++)
        list = lam_json_append(list, json_real(s->residuals[i]));
    return json_object_update_new(
               step, json_pack("{so sf}", "residuals", list, "residual", s->residuals[s->iterations])) == 0;
}

static void reconstruct_release(lam_op *op)
{
    struct reconstruct *r = (struct reconstruct *)op;
    free(r->fbp.wide.poses);
    lam_rig_release(&r->rig);
    lam_scan_close(r->scan);
    lam_tilt_release(&r->tilt);
}

const lam_op_class lam_op_reconstruct = {
    .name = "reconstruct",
    .summary = "turn a CT scan or a tilt series into a volume",
    .help =
        "A DXchange, NeXus or Nikon scan needs no options: its counts are corrected and cleaned, and its "
        "rotation "
        "centre is found. Any other stack of views needs its angles, and is taken as line integrals "
        "unless --flat "
        "is given. The result is attenuation per mm where the pixel size is known, else per pixel. "
        "A tilt series takes --geometry tilt, --thickness, and --xf or --aln unless it is aligned already.",
    .options = options,
    .size = sizeof(struct reconstruct),
    .open = reconstruct_open,
    .prepare = reconstruct_prepare,
    .need = lam_op_need_all,
    .report = reconstruct_report,
    .release = reconstruct_release,
};
