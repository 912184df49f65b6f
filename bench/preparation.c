/* Times one step of a scan's preparation with its input and output on the device.
 *
 *     preparation BACKEND COLUMNS,VIEWS,ROWS STRIDE normalize LEVEL | rings WIDTH | paganin LENGTH
 *
 * The input is noise from 0 to 1. For normalize, LEVEL is how far above the dark that lies: at 100 it passes
 * for a good exposure, and at 1 several samples in a hundred are suspected of being zingers. */
#include <inttypes.h>

#include "march.h"
#include "ops/ct/geometry.h"
#include "ops/ct/prep/prep.h"

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: preparation BACKEND COLUMNS,VIEWS,ROWS STRIDE STEP NUMBER"};
    MUST(argc == 6 ? LAM_OK : LAM_ERR_USAGE);
    lam_volume in = {.dtype = LAM_F32};
    parse_size(argv[2], in.size);
    const double number = strtod(argv[5], NULL), middle = (double)(in.size[LAM_COLUMN] - 1) / 2;

    /* Flats before and after the scan, with one pixel in 10,000 dead. */
    const int64_t pixels = in.size[LAM_COLUMN] * in.size[LAM_ROW];
    float *image = must_allocate(pixels * (int64_t)sizeof *image);
    fill_random(image, 0, pixels);
    for (int64_t i = 0; i < pixels; i++)
        image[i] = image[i] < 1e-4F ? (float)-number : 2;
    const lam_field flats[] = {{image, .view = -0.5}, {image, .view = (double)in.size[LAM_VIEW]}};

    lam_op *op = NULL;
    if (strcmp(argv[4], "normalize") == 0)
        op = lam_normalize_create(
            &(lam_normalize_params){{.constant = -number}, flats, 2, LAM_ZINGERS_DEFAULT});
    else if (strcmp(argv[4], "rings") == 0 && number >= 1 && number <= LAM_RINGS_MOST_WIDTH)
        op = lam_rings_create(&(lam_rings_params){(int)number, {middle, middle}});
    else if (strcmp(argv[4], "paganin") == 0)
        op = lam_paganin_create(&(lam_paganin_params){{number, number}});
    MUST(op ? lam_op_prepare(op, &in, &err) : LAM_ERR_USAGE);

    const timing t = time_op(argv[1], op, strtoll(argv[3], NULL, 10));
    printf("{\"seconds\": %.6f, \"gigasamples_per_second\": %.2f, \"checksum\": \"%016" PRIx64 "\"}\n",
           t.seconds, (double)lam_box_voxels(lam_box_of(in.size)) / t.seconds / 1e9, t.checksum);
    lam_op_destroy(op);
    free(image);
    return 0;
}
