/* Small arrays in memory, and in .npy and HDF5 files. A source would round their doubles to floats. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codec/element_math.h"
#include "io/array.h"
#include "io/hdf5_dataset.h"
#include "io/hdf5_field.h"
#include "io/numbers_sheet.h"
#include "io/reader.h"

enum {
    MAX_VALUES = 1 << 24
};

/* Lays out the sheet, and gives room for its values. Dimensions of length 1 do not count. */
static lam_status shape_sheet(lam_sheet *sheet, const int64_t size[3], double **values, lam_error *err)
{
    const int64_t count = lam_box_voxels(lam_box_of(size));
    if (count > MAX_VALUES || (size[LAM_X] > 1 && size[LAM_Y] > 1 && size[LAM_Z] > 1))
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: is %" PRId64 " x %" PRId64 " x %" PRId64
                        ", not a list or a table; check the name",
                        sheet->name, size[LAM_X], size[LAM_Y], size[LAM_Z]);
    sheet->row_count = size[LAM_Z] > 1 ? size[LAM_Z] : size[LAM_Y] > 1 ? size[LAM_Y] : size[LAM_X];
    sheet->cell_count = count;
    sheet->rows = calloc(sheet->row_count, sizeof *sheet->rows);
    sheet->cells = calloc(count, sizeof *sheet->cells);
    *values = calloc(count, sizeof **values);
    if (!sheet->rows || !sheet->cells || !*values)
        return lam_fail_memory(err, "a table");
    const int64_t width = count / sheet->row_count;
    for (int64_t i = 0; i < sheet->row_count; i++)
        sheet->rows[i] = (lam_sheet_row){i * width, width, i + 1};
    return LAM_OK;
}

static void fill_sheet(lam_sheet *sheet, const double *values, bool is_by_columns)
{
    const int64_t width = sheet->rows[0].count;
    for (int64_t i = 0; i < sheet->cell_count; i++) {
        const double value = values[is_by_columns ? i % width * sheet->row_count + i / width : i];
        sheet->cells[i].value = isfinite(value) ? value : NAN;
    }
}

/* In place, from the end. */
static void widen(double *values, lam_dtype dtype, bool is_big_endian, int64_t count)
{
    const int64_t bytes = lam_dtype_bytes(dtype);
    if (is_big_endian)
        lam_swap_bytes(values, 8 * (int)bytes, count);
    for (int64_t i = count - 1; dtype != LAM_F64 && i >= 0; i--) {
        uint64_t word = 0;
        memcpy(&word, (char *)values + i * bytes, bytes);
        values[i] = element_to_float(word, dtype);
    }
}

static lam_dtype dtype_of(lam_sample sample)
{
    lam_dtype dtype = LAM_U8;
    while (dtype < LAM_F64 && strcmp(lam_dtype_name(dtype), lam_sample_name(sample)) != 0)
        dtype++;
    return dtype;
}

lam_status lam_sheet_read_array(lam_sheet *sheet, const lam_array *array, lam_error *err)
{
    double *values = NULL;
    const lam_status status = shape_sheet(sheet, array->size, &values, err);
    if (!status) {
        lam_array_get(array, lam_box_of(array->size), values);
        widen(values, array->dtype, array->flags & LAM_ARRAY_BIG_ENDIAN, sheet->cell_count);
        fill_sheet(sheet, values, false);
    }
    free(values);
    return status;
}

lam_status lam_sheet_read_npy(lam_sheet *sheet, const lam_file *file, lam_error *err)
{
    lam_flat_source flat;
    LAM_TRY(lam_npy_read_header(file, &flat, err));
    LAM_TRY(lam_layout_check(&flat.layout, file, err));
    int64_t size[3];
    for (int i = 0; i < 3; i++)
        size[flat.axes[i]] = flat.layout.size[i];
    double *values = NULL;
    lam_status status = shape_sheet(sheet, size, &values, err);
    if (!status)
        status = lam_file_read(file, flat.layout.offset, sheet->cell_count * flat.layout.sample.bits / 8,
                               values, err);
    if (!status) {
        widen(values, dtype_of(flat.layout.sample), flat.layout.sample.is_big_endian, sheet->cell_count);
        fill_sheet(sheet, values, flat.axes[0] != LAM_X);
    }
    free(values);
    return status;
}

lam_status lam_sheet_read_hdf5(lam_sheet *sheet, const lam_path *path, lam_error *err)
{
    if (!path->dataset)
        return lam_fail(err, LAM_ERR_USAGE, "%s: name the dataset that has the numbers, as %s:/PATH",
                        sheet->name, path->file);
    LAM_TRY(lam_hdf5_load(path->file, err));
    lam_hdf5_dataset dataset;
    double *values = NULL;
    lam_hdf5_enter();
    lam_status status = lam_hdf5_dataset_open(&dataset, path->file, path->dataset, &(lam_notices){0}, err);
    if (!status)
        status = shape_sheet(sheet, dataset.volume.size, &values, err);
    if (!status && lam_h5.Dread(dataset.id, *lam_h5.T_IEEE_F64LE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        status = lam_hdf5_fail(err, sheet->name, "read");
    if (!status) {
        fill_sheet(sheet, values, false);
        lam_hdf5_units(dataset.id, sheet->units, sizeof sheet->units);
    }
    lam_hdf5_dataset_close(&dataset);
    lam_hdf5_leave();
    free(values);
    return status;
}
