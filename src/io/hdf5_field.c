#include "io/hdf5_field.h"

#include <math.h>
#include <string.h>

#include "io/units.h"

void lam_hdf5_text(hid_t object, const char *attribute, char *text, size_t size)
{
    memset(text, 0, size);
    if (lam_h5.Aexists(object, attribute) <= 0)
        return;
    const hid_t id = lam_h5.Aopen(object, attribute, H5P_DEFAULT);
    const hid_t type = lam_h5.Aget_type(id), space = lam_h5.Aget_space(id);
    char *allocated = NULL;
    if (lam_h5.Tget_class(type) == H5T_STRING && lam_h5.Sget_simple_extent_npoints(space) == 1) {
        if (lam_h5.Tis_variable_str(type) > 0)
            lam_h5.Aread(id, type, &allocated);
        else if (lam_h5.Tget_size(type) < size)
            lam_h5.Aread(id, type, text);
    }
    if (allocated) {
        lam_format(text, size, "%s", allocated);
        lam_h5.free_memory(allocated);
    }
    lam_hdf5_drop(space);
    lam_hdf5_drop(type);
    lam_hdf5_drop(id);
}

void lam_hdf5_units(hid_t dataset, char *text, size_t size)
{
    char padded[1025]; /* some writers give every string 1024 bytes */
    lam_hdf5_text(dataset, lam_h5.Aexists(dataset, "units") > 0 ? "units" : "unit", padded, sizeof padded);
    for (size_t length = lam_format(text, size, "%s", padded); length && text[length - 1] == ' ';)
        text[--length] = '\0';
}

int lam_hdf5_shape(hid_t object, hsize_t shape[H5S_MAX_RANK])
{
    const hid_t space = lam_h5.Dget_space(object), type = lam_h5.Dget_type(object);
    const int rank = lam_h5.Sget_simple_extent_dims(space, shape, NULL);
    const H5T_class_t kind = lam_h5.Tget_class(type);
    lam_hdf5_drop(type);
    lam_hdf5_drop(space);
    return kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_ENUM ? rank : -1;
}

lam_hdf5_quantity lam_hdf5_quantity_at(hid_t group, const char *path)
{
    lam_hdf5_quantity quantity = {NAN};
    hsize_t shape[H5S_MAX_RANK];
    const hsize_t first = 0, one = 1;
    const hid_t dataset = lam_h5.Oopen(group, path, H5P_DEFAULT);
    const int rank = lam_hdf5_shape(dataset, shape);
    if (rank == 0 || (rank == 1 && shape[0] > 0)) {
        const hid_t stored = lam_h5.Dget_space(dataset), single = lam_h5.Screate_simple(1, &one, NULL);
        const hid_t type = lam_h5.Dget_type(dataset);
        if (rank == 1)
            lam_h5.Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &one, NULL);
        lam_h5.Dread(dataset, *lam_h5.T_IEEE_F64LE, single, stored, H5P_DEFAULT, &quantity.value);
        if (lam_h5.Tget_size(type) == 4)
            quantity.value = lam_shortest_decimal(quantity.value, 0x1p-24);
        lam_hdf5_units(dataset, quantity.units, sizeof quantity.units);
        lam_hdf5_drop(type);
        lam_hdf5_drop(single);
        lam_hdf5_drop(stored);
    }
    lam_hdf5_drop(dataset);
    return quantity;
}
