/* The options of `reconstruct`, and which of them go together. */
#include <string.h>

#include "ct/reconstruct_parts.h"
#include "ops/ct/prep/prep.h"

#define MOST_TRIALS 1000

static const char *const method_names[] = {"fbp", "sirt", "os-sart", "cgls", "fista-tv", "none", NULL};
static const char *const filter_names[] = {"auto", "ramp",   "shepp-logan", "cosine", "hamming",
                                           "hann", "parzen", "none",        NULL};

#define FIELD(name) offsetof(struct reconstruct, name)

const lam_option lam_reconstruct_options[] = {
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

#define BY(method) (1U << LAM_METHOD_##method)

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
lam_status lam_reconstruct_check(struct reconstruct *r, lam_error *err)
{
    for (const lam_option *option = lam_reconstruct_options; option->name; option++)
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

lam_status lam_reconstruct_trials(const double sweep[3], lam_trials *trials, lam_error *err)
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
