/* Nikon's .xtekct. */
#include <assert.h>
#include <math.h>
#include <string.h>

#include "input.h"
#include "io/scan_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    lam_file file = input_file(data, bytes);
    lam_scan_contents found = lam_scan_no_contents();
    lam_nikon_images images;
    lam_error err;
    if (lam_nikon_parse(&file, &images, &found, &err)) {
        assert(strstr(err.message, "input"));
    } else {
        const lam_scan_geometry g = found.geometry;
        assert(images.size[0] > 0 && images.size[1] > 0 && images.size[2] > 0);
        assert(g.source_origin_mm > 0 && g.pixel_mm[0] > 0 && g.pixel_mm[1] > 0);
        assert(isfinite(g.source_detector_mm + g.center[0] + g.center[1]));
        assert(isfinite(g.roll_rad + g.pitch_rad + g.yaw_rad + g.lean_rad));
    }
    lam_file_close(&file);
    return 0;
}
