/* Data Exchange: a group, /exchange or a later stage's /exchange1, with data, data_white, data_dark and
 * theta. */
#include <math.h>
#include <string.h>

#include "io/hdf5_field.h"
#include "io/scan_format.h"
#include "io/units.h"

#define ACQUISITION "/process/acquisition/"
#define INSTRUMENT "/measurement/instrument/"

/* Fills `path` if the group has a dataset of that name that is not empty. A link that leads nowhere counts,
 * so that opening it gives the reason. */
static bool find(hid_t file, const char *group, const char *leaf, char path[LAM_SCAN_MAX_PATH])
{
    lam_format(path, LAM_SCAN_MAX_PATH, "%s/%s", group, leaf);
    hsize_t shape[H5S_MAX_RANK];
    const hid_t object = lam_h5.Oopen(file, path, H5P_DEFAULT);
    const bool is_there = object < 0 ? lam_h5.Lexists(file, path, H5P_DEFAULT) > 0
                                     : lam_hdf5_shape(object, shape) > 0 && shape[0] > 0;
    lam_hdf5_drop(object);
    if (!is_there)
        path[0] = '\0';
    return is_there;
}

static double degrees_at(hid_t file, const char *path, const char *other_path)
{
    lam_hdf5_quantity angle = lam_hdf5_quantity_at(file, path);
    angle = isnan(angle.value) ? lam_hdf5_quantity_at(file, other_path) : angle;
    const double factor = lam_unit_degrees(angle.units);
    return angle.value * (factor ? factor : 1);
}

/* At the sample: behind a lens, the camera's own pixels are larger. */
static double find_pixel_mm(hid_t file, char axis, const lam_notices *notices)
{
    static const struct {
        const char *before, *after; /* the axis's letter, if there is an `after` */
        const char *usual_units;
        bool is_magnified;
    } places[] = {
        {"detection_system/objective/resolution", NULL, "um"},
        {"objective/resolution", NULL, "um"},
        {"detector/actual_pixel_size_", ""},
        {"detector/", "_actual_pixel_size"},
        {"detector/pixel_size_", "", NULL, true},
        {"detector/", "_pixel_size", NULL, true},
        {"detector/pixel_size", NULL, NULL, true},
    };
    double lens = lam_hdf5_quantity_at(file, INSTRUMENT "detection_system/objective/magnification").value;
    lens = lens > 0 ? lens : lam_hdf5_quantity_at(file, INSTRUMENT "objective/magnification").value;
    for (int i = 0; i < LAM_COUNT(places); i++) {
        char path[LAM_SCAN_MAX_PATH];
        lam_format(path, sizeof path, INSTRUMENT "%s", places[i].before);
        if (places[i].after)
            lam_append(path, sizeof path, "%c%s", axis, places[i].after);
        const double size = lam_scan_millimetres(file, path, places[i].usual_units, notices);
        if (size > 0)
            return places[i].is_magnified && lens > 0 && isfinite(lens) ? size / lens : size;
    }
    return NAN;
}

static void find_geometry(hid_t file, const lam_notices *notices, lam_scan_geometry *geometry)
{
    geometry->pixel_mm[0] = find_pixel_mm(file, 'x', notices);
    const double height = find_pixel_mm(file, 'y', &(lam_notices){0});
    geometry->pixel_mm[1] = height > 0 ? height : geometry->pixel_mm[0];
    geometry->energy_kev = lam_scan_kev(file, INSTRUMENT "monochromator/energy");
}

void lam_dxchange_find(hid_t file, const lam_path *path, const lam_scan_params *params,
                       lam_scan_contents *found)
{
    char group[LAM_SCAN_MAX_PATH];
    const char *named = path->dataset ? path->dataset + strspn(path->dataset, "/") : "";
    size_t length = lam_format(group, sizeof group, "/%s", *named ? named : "exchange");
    if (group[length - 1] == '/')
        group[--length] = '\0';
    if (length > 5 && !strcmp(group + length - 5, "/data"))
        group[length - 5] = '\0';
    if (strncmp(strrchr(group, '/'), "/exchange", 9) != 0 || !find(file, group, "data", found->data))
        return;

    found->format = "dxchange";
    found->assumes_half_turn = true;
    find(file, group, "theta", found->angles);
    find(file, group, "data_white", found->flat.dataset);
    find(file, group, "data_dark", found->dark.dataset);
    if (!strcmp(strrchr(group, '/'), "/exchange")) { /* a later stage has been corrected already */
        found->flat.constant = lam_hdf5_quantity_at(file, ACQUISITION "flat_fields/flat_field_value").value;
        found->dark.constant = lam_hdf5_quantity_at(file, ACQUISITION "dark_fields/dark_field_value").value;
    }
    found->first_deg = degrees_at(file, ACQUISITION "rotation/rotation_start", ACQUISITION "rotation/start");
    found->step_deg = degrees_at(file, ACQUISITION "rotation/rotation_step", ACQUISITION "rotation/step");

    char axes[64];
    const hid_t data = lam_h5.Oopen(file, found->data, H5P_DEFAULT);
    lam_hdf5_text(data, "axes", axes, sizeof axes);
    lam_hdf5_drop(data);
    found->is_sinogram = !strcmp(axes, "y:theta:x");
    find_geometry(file, &params->source.notices, &found->geometry);
}
