#include "io/scan_format.h"

#include <math.h>
#include <string.h>

#include "io/hdf5_field.h"
#include "io/text_file.h"
#include "io/units.h"

lam_scan_contents lam_scan_no_contents(void)
{
    return (lam_scan_contents){
        .flat.constant = NAN,
        .dark.constant = NAN,
        .first_deg = NAN,
        .step_deg = NAN,
        .geometry = {false, NAN, NAN, {NAN, NAN}, {NAN, NAN}, NAN, NAN, NAN, NAN, NAN, NAN},
    };
}

static double positive(double value)
{
    return value > 0 && isfinite(value) ? lam_shortest_decimal(value, 1e-15) : NAN;
}

double lam_scan_millimetres(hid_t file, const char *path, const char *usual, const lam_notices *notices)
{
    const lam_hdf5_quantity length = lam_hdf5_quantity_at(file, path);
    const char *units = length.units[0] || !usual ? length.units : usual;
    const double angstrom = lam_unit_angstrom(units, strlen(units));
    if (length.value > 0 && !angstrom)
        lam_notice(notices, "%s is %g, but in no known unit of length, and so is not used", path,
                   length.value);
    return positive(length.value * angstrom / 1e7);
}

double lam_scan_kev(hid_t file, const char *path)
{
    const lam_hdf5_quantity energy = lam_hdf5_quantity_at(file, path);
    const char *units = energy.units;
    const double factor =
        !*units || lam_text_starts_with(units, "kev") || lam_text_starts_with(units, "kiloel") ? 1
        : lam_text_starts_with(units, "ev") || lam_text_starts_with(units, "electron")         ? 1e-3
                                                                                               : 0;
    return positive(energy.value * factor);
}
