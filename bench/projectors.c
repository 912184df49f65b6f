/* Times a projector with its input and output on the device.
 *
 *     projectors BACKEND PROJECTOR SCAN X,Y,Z COLUMNS,VIEWS,ROWS STRIDE
 *
 * The scan is a full circle, and at the axis the detector is as wide as the volume. */
#include <inttypes.h>

#include "march.h"
#include "ops/ct/back/back.h"
#include "ops/ct/filter/ramp.h"
#include "ops/ct/ray/ray.h"

static lam_op *create_back(const lam_geometry *geometry)
{
    return lam_back_create(&(lam_back_params){geometry, .scale = 1});
}

static lam_op *create_filter(const lam_geometry *geometry)
{
    return lam_ramp_create(&(lam_ramp_params){geometry});
}

static lam_op *create_project(const lam_geometry *geometry)
{
    return lam_ray_project_create(geometry, 1);
}

static lam_op *create_adjoint(const lam_geometry *geometry)
{
    return lam_ray_adjoint_create(geometry, 1);
}

static const struct {
    const char *name;
    lam_op *(*create)(const lam_geometry *geometry);
    bool reads_volume;
} projectors[] = {
    {"back", create_back},
    {"filter", create_filter},
    {"project", create_project, true},
    {"adjoint", create_adjoint},
};

/* Distances are in widths of the volume. */
static const struct {
    const char *name;
    lam_orbit orbit;
} scans[] = {
    {"parallel"},
    {"cone", {.source_origin = 2, .source_detector = 4}},
    {"tilted", {.source_origin = 2, .source_detector = 4, .roll_rad = 0.01, .pitch_rad = 0.01}},
    {"leaning", {.lean_rad = 0.5}},
};

static void lay_orbit(lam_geometry *geometry, lam_orbit orbit)
{
    const int64_t *size = geometry->sinograms;
    const double width = (double)geometry->volume[LAM_X];
    geometry->is_cone = orbit.source_origin > 0;
    const double magnification = geometry->is_cone ? orbit.source_detector / orbit.source_origin : 1;
    orbit.source_origin *= width;
    orbit.source_detector *= width;
    orbit.pixel[0] = orbit.pixel[1] = magnification * width / (double)size[LAM_COLUMN];
    orbit.center[0] = (double)(size[LAM_COLUMN] - 1) / 2;
    orbit.center[1] = (double)(size[LAM_ROW] - 1) / 2;
    geometry->poses = must_allocate(size[LAM_VIEW] * (int64_t)sizeof(lam_pose));
    for (int64_t view = 0; view < size[LAM_VIEW]; view++)
        geometry->poses[view] = lam_orbit_pose(&orbit, size[LAM_COLUMN], size[LAM_ROW],
                                               2 * M_PI * (double)view / (double)size[LAM_VIEW]);
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: projectors BACKEND PROJECTOR SCAN X,Y,Z COLUMNS,VIEWS,ROWS STRIDE"};
    MUST(argc == 7 ? LAM_OK : LAM_ERR_USAGE);
    int projector = 0, scan = 0;
    while (projector < LAM_COUNT(projectors) && strcmp(projectors[projector].name, argv[2]) != 0)
        projector++;
    while (scan < LAM_COUNT(scans) && strcmp(scans[scan].name, argv[3]) != 0)
        scan++;
    MUST(projector < LAM_COUNT(projectors) && scan < LAM_COUNT(scans) ? LAM_OK : LAM_ERR_USAGE);

    lam_geometry geometry;
    parse_size(argv[4], geometry.volume);
    parse_size(argv[5], geometry.sinograms);
    lay_orbit(&geometry, scans[scan].orbit);
    MUST(lam_geometry_check(&geometry, &err));

    lam_volume in = {.dtype = LAM_F32};
    memcpy(in.size, projectors[projector].reads_volume ? geometry.volume : geometry.sinograms,
           sizeof in.size);
    lam_op *op = projectors[projector].create(&geometry);
    MUST(op ? lam_op_prepare(op, &in, &err) : lam_fail_memory(&err, "the projector"));
    const timing t = time_op(argv[1], op, strtoll(argv[6], NULL, 10));
    const double updates =
        (double)lam_box_voxels(lam_box_of(geometry.volume)) * (double)geometry.sinograms[LAM_VIEW];
    printf("{\"seconds\": %.6f, \"gups\": %.2f, \"checksum\": \"%016" PRIx64 "\"}\n", t.seconds,
           updates / t.seconds / 1e9, t.checksum);
    lam_op_destroy(op);
    free(geometry.poses);
    return 0;
}
