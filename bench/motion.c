/* motion BACKEND X,Y,FRAMES [BUDGET_MB]: the time to load a movie from memory and to correct it, with local
 * motion and dose weighting. The movie is a texture that drifts and bulges under noise, at about 1 count a
 * pixel. */
#include <math.h>

#include "common.h"
#include "cryo/motion.h"

enum {
    TEXTURE = 1024, /* its period */
    GRAIN = 6,
};

typedef struct scene {
    int64_t size[3];
    float *texture;
    uint8_t *frames;
} scene;

static float *make_texture(void)
{
    float *noise = must_allocate(sizeof(float[TEXTURE][TEXTURE])),
          *texture = must_allocate(sizeof(float[TEXTURE][TEXTURE]));
    fill_random(noise, 0, (int64_t)TEXTURE * TEXTURE);
    for (int i = 0; i < TEXTURE * TEXTURE; i++) {
        float sum = 0;
        for (int k = 0; k < GRAIN * GRAIN; k++)
            sum += noise[(i / TEXTURE + k / GRAIN) % TEXTURE * TEXTURE + (i + k % GRAIN) % TEXTURE] - 0.5F;
        texture[i] = 1 + 0.2F * sum / GRAIN;
    }
    free(noise);
    return texture;
}

static double drift(int64_t frame, int64_t frames, int axis)
{
    const double time = (double)frame / (double)frames;
    return round(axis ? 12 * (1 - exp(-4 * time)) : -9 * time);
}

static lam_status make_frame(void *context, int64_t frame, int lane, lam_error *err)
{
    (void)lane, (void)err;
    const scene *s = context;
    const int64_t width = s->size[0], height = s->size[1];
    uint8_t *to = s->frames + frame * width * height;
    uint64_t bits = (uint64_t)frame * 0x9e3779b97f4a7c15U + 1;
    for (int64_t y = 0; y < height; y++) {
        const double bulge = 6 * (double)frame / (double)s->size[2] * ((double)y / (double)height - 0.5);
        const float *row =
            s->texture + (y + TEXTURE - llround(drift(frame, s->size[2], 1) + bulge)) % TEXTURE * TEXTURE;
        const int64_t left = TEXTURE - (int64_t)drift(frame, s->size[2], 0);
        for (int64_t x = 0; x < width; x++) {
            bits = bits * 6364136223846793005U + 1442695040888963407U;
            const uint64_t chance = (uint64_t)(row[(x + left) % TEXTURE] * 1024); /* in 4096, four times */
            *to++ = (bits >> 52 < chance) + ((bits >> 40 & 4095) < chance) + ((bits >> 28 & 4095) < chance) +
                    ((bits >> 16 & 4095) < chance);
        }
    }
    return LAM_OK;
}

int main(int argc, char **argv)
{
    lam_error err;
    must(argc < 3 ? LAM_ERR_USAGE : LAM_OK,
         &(lam_error){.message = "usage: motion BACKEND X,Y,FRAMES [BUDGET_MB]"});
    scene s = {.texture = make_texture()};
    parse_size(argv[2], s.size);
    s.frames = must_allocate(s.size[0] * s.size[1] * s.size[2]);

    const lam_backend *backend;
    lam_worker worker;
    lam_source *movie;
    lam_motion *motion;
    MUST(lam_backend_find(argv[1], &backend, &err));
    MUST(lam_worker_open(&worker, backend, 0, lam_host_threads(), &err));
    MUST(lam_team_run(worker.team, s.size[2], make_frame, &s, &err));
    MUST(lam_source_open_array(
        &(lam_array){sizeof(lam_array), s.frames, LAM_U8, {s.size[0], s.size[1], s.size[2]}}, &movie, &err));
    const lam_motion_params params = {{s.size[0], s.size[1], s.size[2]},
                                      LAM_U8,
                                      .pixel_angstrom = 0.83,
                                      .voltage_kv = 300,
                                      .frame_dose = 1};
    const double start = lam_host_seconds();
    MUST(lam_motion_create(&worker, &params, argc > 3 ? strtoll(argv[3], NULL, 10) << 20 : INT64_MAX,
                           (lam_deadline){600}, &motion, &err));
    const double creating = lam_host_seconds() - start;

    lam_motion_result result;
    double loading = INFINITY, running = INFINITY, squares = 0;
    for (int i = 0; i < (lam_device_describe(worker.device)->is_gpu ? REPEATS : 1); i++) {
        const double before = lam_host_seconds();
        MUST(lam_motion_load(motion, 0, movie, &err));
        const double between = lam_host_seconds();
        MUST(lam_motion_run(motion, 0, movie, &result, &err));
        loading = fmin(loading, between - before);
        running = fmin(running, lam_host_seconds() - between);
    }
    for (int64_t frame = 0; frame < s.size[2]; frame++)
        for (int axis = 0; axis < 2; axis++)
            squares += pow(result.shifts[frame][axis] + drift(frame, s.size[2], axis), 2);
    const lam_span sum = result.images[LAM_MOTION_SUM];
    void *pixels = must_allocate(sum.bytes);
    MUST(lam_motion_fetch(motion, pixels, sum, &err));
    printf("{\"create_seconds\": %.3f, \"load_seconds\": %.3f, \"seconds\": %.3f, \"shift_error\": %.3f, "
           "\"local_rms\": %.2f, "
           "\"device_bytes\": %lld, \"checksum\": \"%llx\"}\n",
           creating, loading, running, sqrt(squares / (double)s.size[2]), result.local_rms,
           (long long)lam_motion_device_bytes(motion), (unsigned long long)checksum(pixels, sum.bytes));

    free(pixels);
    lam_motion_destroy(motion);
    lam_source_close(movie);
    lam_worker_close(&worker);
    free(s.frames);
    free(s.texture);
    return 0;
}
