/* The text files of a tilt series: .mdoc, .aln, .xf, and lists of doses and defoci. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "cryo/tilt_series.h"
#include "input.h"

static void read_mdoc(const char *path)
{
    lam_error err;
    lam_mdoc mdoc;
    const lam_status status = lam_mdoc_read(path, &mdoc, &err);
    assert(status ? strstr(err.message, path) != NULL : mdoc.count > 0);
    for (const lam_mdoc_tilt *tilt = mdoc.tilts; !status && tilt < mdoc.tilts + mdoc.count; tilt++) {
        assert(isfinite(tilt->angle_deg) && tilt->order >= 0 && tilt->order < mdoc.count);
        assert(!tilt->movie || !strpbrk(tilt->movie, "/\\"));
    }
    lam_mdoc_release(&mdoc);
}

static void read_series(lam_series_files files, int64_t sections)
{
    lam_error err;
    lam_tilt_series series;
    files.angle_range = (const double[]){-60, 60};
    const lam_status status = lam_tilt_series_read(&series, &files, sections, &(lam_notices){0}, &err);
    const lam_alignment *a = &series.alignment;
    assert(status ? strstr(err.message, "/proc/self") != NULL : a->count > 0);
    for (int64_t i = 0; !status && i < a->count; i++) {
        const lam_aligned *image = &a->images[i];
        assert(image->section > (i ? image[-1].section : -1) && image->section < sections);
        assert(image->raw_section >= i && image->raw_section < a->raw_count);
        assert(isfinite(image->angle_deg + image->shift[0] + image->shift[1] + series.exposures[i].dose));
    }
    lam_tilt_series_release(&series);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    lam_file file = input_file(data, bytes);
    char path[32];
    lam_format(path, sizeof path, "/proc/self/fd/%d", file.fd);
    read_mdoc(path);
    read_series((lam_series_files){.xf = path}, 2);
    read_series((lam_series_files){.dose = path}, 2);
    read_series((lam_series_files){.defocus = path}, 2);
    for (int sections = 2; sections <= 3; sections++)
        read_series((lam_series_files){.aln = path, .dose = "3", .dose_order = "symmetric"}, sections);
    lam_file_close(&file);
    return 0;
}
