/* MRC as it is found: any of the stamps may be missing or wrong, so sizes and the file's length decide. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/mrc.h"
#include "io/reader.h"
#include "io/units.h"

enum {
    IMOD_STAMP = 1146047817,
    IMOD_SIGNED_BYTES = 1,
    IMOD_NIBBLES = 16, /* each byte of a mode 0 file holds two pixels */
};

static const struct mode {
    int32_t number;
    lam_sample sample;
    const char *refused; /* what it holds, if that is not one real number a voxel */
} modes[] = {
    {0, {'i', 8}},           {1, {'i', 16}},          {2, {'f', 32}},
    {6, {'u', 16}},          {12, {'f', 16}},         {101, {'u', 4}},
    {3, {0, 32}, "complex"}, {4, {0, 64}, "complex"}, {16, {0, 24}, "colour"},
};

static const struct mode *find_mode(int32_t number)
{
    for (int i = 0; i < LAM_COUNT(modes); i++)
        if (modes[i].number == number)
            return &modes[i];
    return NULL;
}

static lam_mrc_header swapped(lam_mrc_header header)
{
    const lam_sample word = {'f', 32, true};
    lam_sample_deliver(&header, &header, word, offsetof(lam_mrc_header, map) / 4, NULL, NULL);
    return header;
}

static bool has_map_word(const lam_mrc_header *header)
{
    return !memcmp(header->map, "MAP", 3);
}

/* All zero is an old way to say x, y, z. */
static bool read_axes(const lam_mrc_header *header, int axes[3])
{
    const bool is_unset = !header->axes[0] && !header->axes[1] && !header->axes[2];
    unsigned seen = 0;
    for (int i = 0; i < 3; i++) {
        axes[i] = is_unset ? i : (int)lam_clamp(header->axes[i], 0, 4) - 1;
        seen |= 1U << (axes[i] + 1);
    }
    return seen == 14;
}

static lam_layout layout_of(const lam_mrc_header *header, const struct mode *mode)
{
    return (lam_layout){(int64_t)sizeof *header + header->extended_bytes,
                        {header->size[0], header->size[1], header->size[2]},
                        mode->sample};
}

enum fit {
    FIT_NONE,
    FIT_MODE,    /* a known mode */
    FIT_SIZES,   /* and sizes within the limits */
    FIT_WITHIN,  /* and no more data than the file holds */
    FIT_EXACTLY, /* nor less */
};

static enum fit judge(const lam_mrc_header *header, const lam_file *file)
{
    const struct mode *mode = find_mode(header->mode);
    if (!mode)
        return FIT_NONE;
    const lam_layout layout = layout_of(header, mode);
    if (header->extended_bytes < 0 || lam_volume_check_size(layout.size, "", NULL))
        return FIT_MODE;
    const int64_t end = lam_layout_end(&layout);
    return end > file->bytes ? FIT_SIZES : end < file->bytes ? FIT_WITHIN : FIT_EXACTLY;
}

/* The stamp only breaks a tie. */
static int score(const lam_mrc_header *header, const lam_file *file, bool is_stamped)
{
    int axes[3];
    return (int)judge(header, file) * 4 + read_axes(header, axes) * 2 + is_stamped;
}

static bool bytes_are_signed(const lam_mrc_header *header, const char *name, const lam_source_params *params)
{
    if (params->byte_sign != LAM_BYTES_AUTO)
        return params->byte_sign == LAM_BYTES_SIGNED;
    if (header->imod_stamp == IMOD_STAMP)
        return header->imod_flags & IMOD_SIGNED_BYTES;
    if (header->version >= 20140 && header->version < 21000)
        return true;

    /* Before 2014 both were in use. The header's range tells, by the side on which it overshoots more. */
    const bool has_range = header->min < header->max;
    const bool is_signed = !has_range || (header->min < 0 && -header->min > header->max - 128);
    lam_notice(&params->notices,
               "%s: the header does not say whether bytes are signed; reading them as %s "
               "(--byte-sign overrides)",
               name, is_signed ? "signed" : "unsigned");
    return is_signed;
}

static double voxel_size(float cell, int32_t intervals)
{
    return intervals > 0 ? lam_length_as_filed(lam_plausible_voxel((double)cell / intervals), intervals) : 0;
}

static bool has_label(const lam_mrc_header *header, const char *label)
{
    return !strncmp(header->labels[0], label, strlen(label));
}

static void read_geometry(const lam_mrc_header *header, const char *name, const lam_source_params *params,
                          lam_flat_source *flat)
{
    lam_volume *meta = &flat->meta;
    bool is_one = true, is_skewed = false;
    for (int i = 0; i < 3; i++) {
        meta->voxel_angstrom[i] = voxel_size(header->cell_angstrom[i], header->intervals[i]);
        meta->origin_angstrom[i] =
            isfinite(header->origin_angstrom[i]) ? lam_length_as_filed(header->origin_angstrom[i], 1) : 0;
        meta->start[flat->axes[i]] = header->start[i];
        is_one = is_one && meta->voxel_angstrom[i] == 1;
        is_skewed = is_skewed || (header->cell_degrees[i] > 1 && fabsf(header->cell_degrees[i] - 90) > 0.01F);
    }
    meta->voxel_is_nominal =
        has_label(header, LAM_MRC_LABEL) ? has_label(header, LAM_MRC_LABEL_NOMINAL) : is_one;
    meta->is_stack = header->space_group == 0;
    if (is_skewed)
        lam_notice(&params->notices,
                   "%s: the cell's angles are %g, %g and %g degrees; the grid is treated as "
                   "rectangular",
                   name, header->cell_degrees[0], header->cell_degrees[1], header->cell_degrees[2]);
}

static lam_status fail_foreign(const lam_file *file, const lam_source_params *params, lam_error *err)
{
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: not an MRC, TIFF, HDF5 or NumPy file, or its header is damaged; %s", file->name,
                    params->takes_raw ? "for raw data give --raw-size and --raw-dtype"
                                      : "check the name, or convert it first");
}

static lam_status check_header(const lam_mrc_header *header, const lam_file *file,
                               const lam_source_params *params, lam_error *err)
{
    int axes[3];
    const bool has_axes = read_axes(header, axes);
    const enum fit fit = judge(header, file);
    if (!has_map_word(header) && fit != FIT_EXACTLY && (fit < FIT_SIZES || !has_axes))
        return fail_foreign(file, params, err);

    const struct mode *mode = find_mode(header->mode);
    if (!mode)
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: MRC mode %d is unknown; lamella reads 0, 1, 2, 6, 12 and 101", file->name,
                        header->mode);
    if (mode->refused)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: MRC mode %d holds %s values; save one real value a voxel",
                        file->name, header->mode, mode->refused);
    if (header->extended_bytes < 0)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the extended header's length is %d; the header is damaged",
                        file->name, header->extended_bytes);
    if (!has_axes)
        return lam_fail(err, LAM_ERR_FORMAT, "%s: the axis order is %d, %d, %d; the header is damaged",
                        file->name, header->axes[0], header->axes[1], header->axes[2]);
    return LAM_OK;
}

lam_status lam_mrc_open(lam_file *file, const lam_source_params *params, lam_source **out, lam_error *err)
{
    lam_mrc_header little;
    if (file->bytes < (int64_t)sizeof little)
        return fail_foreign(file, params, err);
    LAM_TRY(lam_file_read(file, 0, sizeof little, &little, err));
    const lam_mrc_header big = swapped(little);
    const bool is_stamped_big = little.machine[0] == 0x11;
    const bool is_big = score(&big, file, is_stamped_big) > score(&little, file, !is_stamped_big);
    const lam_mrc_header *header = is_big ? &big : &little;
    LAM_TRY(check_header(header, file, params, err));

    lam_flat_source flat = {"mrc", layout_of(header, find_mode(header->mode))};
    lam_layout *layout = &flat.layout;
    layout->sample.is_big_endian = is_big;
    if (header->mode == 0 && header->imod_stamp == IMOD_STAMP && (header->imod_flags & IMOD_NIBBLES)) {
        layout->sample = lam_sample_named("u4");
        layout->size[0] *= 2;
    }
    LAM_TRY(lam_layout_check(layout, file, err));
    if (layout->sample.bits == 8 && !bytes_are_signed(header, file->name, params))
        layout->sample.kind = 'u';
    if (!file->inflater && file->bytes > lam_layout_end(layout))
        lam_notice(&params->notices,
                   "%s: ignoring %" PRId64 " bytes after the last section that the header "
                   "lists",
                   file->name, file->bytes - lam_layout_end(layout));

    read_axes(header, flat.axes);
    read_geometry(header, file->name, params, &flat);
    return lam_flat_open(file, &flat, params, out, err);
}
