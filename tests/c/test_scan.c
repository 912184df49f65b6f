/* Scans from plain volumes, and Nikon's. Those in HDF5 files are tested from Python. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/scan.h"
#include "ops/ct/geometry.h"
#include "support/files.h"

enum {
    COLUMNS = 5,
    ROWS = 3,
    FRAMES = 10,
};

static void save_text(const char *path, const char *text)
{
    save_bytes(path, text, strlen(text));
}

/* Each value is 100 x frame + 10 x row + column. Release `voxels` with free(). */
static specimen numbered(int64_t frames, bool is_sinogram)
{
    const specimen made =
        specimen_create(COLUMNS, is_sinogram ? frames : ROWS, is_sinogram ? ROWS : frames, LAM_U16, 1);
    uint16_t *value = (uint16_t *)made.voxels;
    for (int z = 0; z < made.volume.size[LAM_Z]; z++)
        for (int y = 0; y < made.volume.size[LAM_Y]; y++)
            for (int x = 0; x < COLUMNS; x++)
                *value++ = (uint16_t)(is_sinogram ? 100 * y + 10 * z + x : 100 * z + 10 * y + x);
    return made;
}

static void save_numbered(const char *path, int64_t frames, bool is_sinogram)
{
    const specimen made = numbered(frames, is_sinogram);
    save_specimen(path, &made, NULL, 1);
    free(made.voxels);
}

static void average(const lam_scan *scan, const lam_scan_group *groups, int64_t count, int lanes,
                    float *image)
{
    lam_error err;
    lam_team *team;
    assert_ok(lam_team_create(lanes, &team, &err));
    assert_ok(lam_scan_average(scan, groups, count, team, image, &err));
    lam_team_destroy(team);
}

static void assert_mean_frame(const lam_scan *scan, const lam_scan_group *group, float frame)
{
    float image[ROWS][COLUMNS];
    average(scan, group, 1, 2, image[0]);
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < COLUMNS; x++)
            assert_true(image[y][x] == 100 * frame + (float)(10 * y + x));
}

static void keys_sort_the_frames(void **state)
{
    (void)state;
    lam_error err;
    save_text("keys", "2 1 1 0 0 3 0 1 0 2");
    save_text("angles", "0 0 0 10 20 25 30 30 40 40");
    static const int kept[] = {3, 4, 6, 8};
    for (int is_sinogram = 0; is_sinogram < 2; is_sinogram++) {
        save_numbered(is_sinogram ? "sinograms.npy" : "frames.npy", FRAMES, is_sinogram);
        const lam_scan_params params = {.keys = "keys", .angles = "angles", .is_sinogram = is_sinogram};
        lam_scan *scan;
        assert_ok(lam_scan_open(is_sinogram ? "sinograms.npy" : "frames.npy", &params, &scan, &err));
        assert_true(scan->is_raw && scan->columns == COLUMNS && scan->rows == ROWS && scan->views == 4);
        assert_memory_equal(scan->angles_deg, ((double[]){10, 20, 30, 40}), 4 * sizeof(double));

        const specimen wanted = numbered(4, is_sinogram);
        for (uint16_t *value = (uint16_t *)wanted.voxels, *end = value + (size_t)4 * ROWS * COLUMNS;
             value < end; value++)
            *value = (uint16_t)(100 * kept[*value / 100] + *value % 100);
        assert_source_holds(scan->projections, &wanted);
        free(wanted.voxels);

        assert_true(scan->flats.count == 2 && scan->flats.list[0].position == 0 &&
                    scan->flats.list[1].position == 3);
        assert_true(scan->darks.count == 2 && scan->darks.list[1].position == 4);
        assert_mean_frame(scan, &scan->flats.list[0], 1.5F);
        assert_mean_frame(scan, &scan->flats.list[1], 7);
        assert_mean_frame(scan, &scan->darks.list[1], 9);
        lam_scan_close(scan);
    }
}

static void flats_come_as_files_or_numbers(void **state)
{
    (void)state;
    lam_error err;
    lam_scan *scan;
    save_numbered("sinograms.npy", FRAMES, true);
    save_numbered("by_frames.npy", 2, false);
    save_numbered("by_rows.npy", 4, true);
    lam_scan_params params = {.flat = "by_rows.npy", .dark = "by_frames.npy", .is_sinogram = true};
    assert_ok(lam_scan_open("sinograms.npy", &params, &scan, &err));
    assert_null(scan->angles_deg);
    assert_mean_frame(scan, scan->flats.list, 1.5F);
    assert_mean_frame(scan, scan->darks.list, 0.5F);

    lam_scan *other;
    params.dark = "7";
    assert_ok(lam_scan_open("sinograms.npy", &params, &other, &err));
    assert_true(other->darks.list->constant == 7);
    assert_string_not_equal(other->projections->stamp, scan->projections->stamp);
    lam_scan_close(other);
    assert_int_equal(truncate("by_frames.npy", 130), 0);
    assert_fails(lam_source_check_unchanged(scan->projections, &err), LAM_ERR_IO, "by_frames.npy");
    lam_scan_close(scan);
}

static void what_does_not_fit_is_refused(void **state)
{
    (void)state;
    save_numbered("frames.npy", FRAMES, false);
    save_numbered("other.npy", 4, true);
    save_text("three", "0 60 120");
    save_text("flats", "1 1 1 1 1 1 1 1 1 1");
    save_text("strange", "0 0 0 0 4 0 0 0 0 0");
    static const struct {
        lam_scan_params params;
        lam_status status;
        const char *words;
    } cases[] = {
        {{.angles = "three"}, LAM_ERR_FORMAT, "3 angles, but frames.npy has 10 views; if its rows"},
        {{.keys = "three"}, LAM_ERR_FORMAT, "3 keys for 10 frames"},
        {{.keys = "flats"}, LAM_ERR_FORMAT, "none of its 10 frames"},
        {{.keys = "strange"}, LAM_ERR_FORMAT, "frame 4 has the key 4"},
        {{.flat = "other.npy"}, LAM_ERR_FORMAT, "is 5 x 4, but the projections of frames.npy are 5 x 3"},
        {{.flat = "absent.tif"}, LAM_ERR_IO, "absent.tif"},
        {{.dark = "100"}, LAM_ERR_USAGE, "--flat"},
        {{.flat = "50", .dark = "100"}, LAM_ERR_USAGE, "above the dark"},
    };
    for (int i = 0; i < LAM_COUNT(cases); i++) {
        lam_error err;
        lam_scan *scan;
        assert_fails(lam_scan_open("frames.npy", &cases[i].params, &scan, &err), cases[i].status,
                     cases[i].words);
        assert_null(scan);
    }
}

static void an_average_leaves_out_zingers(void **state)
{
    (void)state;
    enum {
        WIDTH = 300,
        HEIGHT = 130,
        PIXELS = WIDTH * HEIGHT
    };
    static float frames[7][PIXELS], means[2][PIXELS];
    for (int frame = 0; frame < 6; frame++)
        for (int i = 0; i < PIXELS; i++)
            frames[frame][i] = (float)(1000 + i % 97 + (frame < 5 ? 10 * frame : 20));
    frames[2][PIXELS - 1] = 60000;
    frames[5][7] = NAN;
    save_text("keys", "1 1 1 1 1 1 0");

    lam_error err;
    lam_source *source;
    lam_scan *scan;
    const lam_array array = {
        .struct_size = sizeof array, .data = frames, .dtype = LAM_F32, .size = {WIDTH, HEIGHT, 7}};
    assert_ok(lam_source_open_array(&array, &source, &err));
    assert_ok(lam_scan_open_source(source, &(lam_scan_params){.keys = "keys"}, &scan, &err));
    assert_string_equal(scan->projections->stamp, "");
    average(scan, scan->flats.list, 1, 1, means[0]);
    average(scan, scan->flats.list, 1, 3, means[1]);
    assert_memory_equal(means[0], means[1], sizeof means[0]);
    for (int i = 0; i < PIXELS; i++)
        assert_true(means[0][i] == (float)(1020 + i % 97));
    lam_scan_close(scan);
    lam_source_close(source);
}

static void save_nikon(const char *more, int files)
{
    char text[1024], name[32];
    lam_format(text, sizeof text,
               "[XTekCT]\r\nName=a 1\r\nInputSeparator=_\r\nInputFolderName=\r\nSrcToObject=30\r\n"
               "SrcToDetector=120\r\nDetectorPixelsX=5\r\nDetectorPixelsY=3\r\nDetectorPixelSizeX=2\r\n"
               "DetectorPixelSizeY=4\r\nProjections=3\r\nInitialAngle=10\r\nAngularStep=120\r\n"
               "WhiteLevel=60000\r\n%s\r\n[CTPro]\r\nProjections=7\r\n",
               more);
    save_text("scan.xtekct", text);
    for (int i = 1; i <= files; i++) {
        lam_format(name, sizeof name, "a 1_%04d.tif", i);
        save_numbered(name, 1, false);
    }
}

static void nikon_finds_its_images(void **state)
{
    (void)state;
    lam_error err;
    lam_scan *scan;
    save_nikon("", 0);
    assert_fails(lam_scan_open("scan.xtekct", NULL, &scan, &err), LAM_ERR_IO, "no a 1_0001.tif");
    save_nikon("", 4);
    save_text("a 1_flat.tif", "not a projection");
    assert_ok(lam_scan_open("scan.xtekct", NULL, &scan, &err));
    assert_true(scan->views == 3 && scan->flats.list->constant == 60000 && !scan->darks.count);
    assert_memory_equal(scan->angles_deg, ((double[]){-10, -130, -250}), 3 * sizeof(double));
    lam_scan_close(scan);
    assert_true(!unlink("a 1_0002.tif"));
    assert_fails(lam_scan_open("scan.xtekct", NULL, &scan, &err), LAM_ERR_FORMAT, "0002 is missing");
    assert_true(!unlink("a 1_0001.tif"));
    assert_fails(lam_scan_open("scan.xtekct", NULL, &scan, &err), LAM_ERR_FORMAT,
                 "3 projections, but ./ has 2");
    save_nikon("ObjectRoll=0.1.2", 0);
    assert_fails(lam_scan_open("scan.xtekct", NULL, &scan, &err), LAM_ERR_FORMAT, "line 15: ObjectRoll");
}

/* Where the point `height` along the axis lands. */
static void land(double height, double landed[2])
{
    lam_error err;
    lam_scan *scan;
    assert_ok(lam_scan_open("scan.xtekct", NULL, &scan, &err));
    const lam_scan_geometry g = scan->geometry;
    lam_scan_close(scan);
    const lam_orbit orbit = {g.source_origin_mm,
                             g.source_detector_mm,
                             {g.pixel_mm[0], g.pixel_mm[1]},
                             {g.center[0], g.center[1]},
                             g.roll_rad,
                             g.pitch_rad,
                             g.yaw_rad,
                             g.lean_rad};
    lam_pose pose = lam_orbit_pose(&orbit, COLUMNS, ROWS, 1);
    double m[3][4];
    assert_true(lam_geometry_matrix(&(lam_geometry){true, {1, 1, 1}, {COLUMNS, 1, ROWS}, &pose}, 0, m));
    for (int i = 0; i < 2; i++)
        landed[i] = (m[i][2] * height + m[i][3]) / (m[2][2] * height + m[2][3]);
}

static void nikon_places_its_axis(void **state)
{
    (void)state;
    double landed[2];
    save_nikon("ObjectOffsetX=6\nObjectRoll=20\nObjectTilt=-25\nDetectorOffsetX=3\nDetectorOffsetY=-2", 3);
    const double roll = 20 * M_PI / 180, tilt = -25 * M_PI / 180;
    for (int height = -4; height <= 4; height += 4) {
        land(height, landed);
        const double magnification = 120 / (30 - height * sin(tilt) * cos(roll));
        assert_true(fabs(2 + ((6 + height * sin(roll)) * magnification - 3) / 2 - landed[0]) < 1e-9);
        assert_true(fabs(1 + (height * cos(tilt) * cos(roll) * magnification - 2) / 4 - landed[1]) < 1e-9);
    }

    /* The older keys say where the axis crosses the detector's edges. */
    save_nikon("CentreOfRotationTop=3\nCentreOfRotationBottom=-2", 0);
    land(-hypot(5, 12) / 2 / 4, landed);
    assert_true(fabs(landed[0] - 3.5) < 1e-9 && fabs(landed[1] + 0.5) < 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(keys_sort_the_frames),         folder_test(flats_come_as_files_or_numbers),
        folder_test(what_does_not_fit_is_refused), folder_test(an_average_leaves_out_zingers),
        folder_test(nikon_finds_its_images),       folder_test(nikon_places_its_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
