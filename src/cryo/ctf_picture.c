/* The picture of a fit: the spectrum on the left and the fit on the right, with y upwards, over their
 * profiles from the origin to the edge. */
#include <stdlib.h>

#include "cryo/ctf_parts.h"
#include "io/picture.h"

enum {
    SIDE = 512,
    PLOT = 128,
    MARGIN = 6,
    LINE = LAM_LETTER_HEIGHT + MARGIN,
};

static const lam_color paper = {24, 24, 24}, ink = {230, 230, 230}, fit_ink = {255, 150, 40},
                       limit_ink = {70, 160, 255};

typedef struct mean {
    float sum, count;
} mean;

typedef struct painter {
    lam_picture picture;
    lam_flat flat;
    const lam_ctf_fit *fit;
    lam_ctf_terms terms;
    mean plane[SIDE][SIDE], profile[SIDE];
} painter;

/* Shared between the two nearest of `count` places. */
static void spread(mean *places, int count, double at, float value, float weight)
{
    const int first = (int)floor(at);
    for (int i = (int)lam_max(first, 0); i < lam_min(first + 2, count); i++) {
        const float share = weight * (float)(1 - fabs(at - i));
        places[i] = (mean){places[i].sum + share * value, places[i].count + share};
    }
}

static float value_of(mean m)
{
    return m.count > 0 ? m.sum / m.count : 0;
}

/* The plane has a point for each bin or each pixel, whichever are fewer; returns that number across. The
 * profile follows the fit's ellipses. */
static int gather(painter *p)
{
    const int side = (int)fmin(SIDE, 2 * p->flat.edge * p->flat.window);
    const lam_ctf_terms shape = {p->terms.defocus, {p->terms.astigmatism[0], p->terms.astigmatism[1]}};
    for (const lam_ring_sample *s = p->flat.samples; s < p->flat.samples + p->flat.count; s++) {
        const double x = (1 - s->kx / p->flat.edge) * side / 2, y = (1 + s->ky / p->flat.edge) * side / 2;
        for (int row = (int)y; row < lam_min((int)y + 2, side); row++)
            spread(p->plane[row], side, x, s->value, (float)(1 - fabs(y - row)));
        const double k = sqrtf(lam_ctf_phase(shape, s->kx, s->ky) / shape.defocus);
        spread(p->profile, SIDE, k / p->flat.edge * SIDE, s->value, 1);
    }
    return side;
}

static float model(const painter *p, double kx, double ky)
{
    return -cosf(2 * lam_ctf_phase(p->terms, (float)kx, (float)ky));
}

static void draw_plane(painter *p, int side)
{
    /* White and black are 2.5 standard deviations. */
    mean power = {1e-20F, 1};
    for (const lam_ring_sample *s = p->flat.samples; s < p->flat.samples + p->flat.count; s++)
        power = (mean){power.sum + s->value * s->value, power.count + 1};
    const float scale = 0.4F / sqrtf(value_of(power));

    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            const double kx = (2 * (x + 0.5) / SIDE - 1) * p->flat.edge,
                         ky = (1 - 2 * (y + 0.5) / SIDE) * p->flat.edge, k = sqrt(kx * kx + ky * ky);
            if (k > p->flat.edge || k < p->flat.low)
                continue;
            const int turned_x = x < SIDE / 2 ? x : SIDE - 1 - x, turned_y = x < SIDE / 2 ? y : SIDE - 1 - y;
            const float value =
                p->fit && x >= SIDE / 2
                    ? model(p, kx, ky) * (k * p->fit->resolution < 1 ? 0.7F : 0.15F)
                    : scale * value_of(p->plane[turned_y * side / SIDE][turned_x * side / SIDE]);
            const uint8_t grey = (uint8_t)lam_clamp(lrintf(128 + 127 * value), 0, 255);
            lam_picture_put(&p->picture, x, y, (lam_color){grey, grey, grey});
        }
}

/* Values run from -1 to 1. */
static void draw_upright(painter *p, int x, double from, double to, lam_color color)
{
    const int64_t top = lrint((1 - fmax(from, to)) * PLOT / 2),
                  bottom = lrint((1 - fmin(from, to)) * PLOT / 2);
    for (int64_t y = lam_max(top, 0); y <= lam_min(bottom, PLOT - 1); y++)
        lam_picture_put(&p->picture, x, SIDE + MARGIN + (int)y, color);
}

/* Less its local mean, and over its local size, so that faint rings show as well as strong ones. */
static double levelled(const painter *p, int at)
{
    double n = 1e-9, sum = 0, squares = 0;
    for (int64_t x = lam_max(at - SIDE / 8, 0); x < lam_min(at + SIDE / 8, SIDE); x++) {
        const double near = 1 - fabs((double)(x - at)) * 8 / SIDE, value = value_of(p->profile[x]);
        const double weight = p->profile[x].count > 0 ? near * near : 0;
        n += weight, sum += weight * value, squares += weight * value * value;
    }
    return 0.45 * (value_of(p->profile[at]) - sum / n) / sqrt(fmax(squares / n - sum * sum / (n * n), 1e-20));
}

static void draw_profiles(painter *p)
{
    lam_ctf_terms round = p->terms;
    round.astigmatism[0] = round.astigmatism[1] = 0;
    double last[2] = {NAN, NAN};
    for (int x = 0; x < SIDE; x++) {
        if (!(p->profile[x].count > 0))
            continue;
        const double now[2] = {-0.65 * cosf(2 * lam_ctf_phase(round, (float)(p->flat.edge * x / SIDE), 0)),
                               levelled(p, x)};
        for (int curve = !p->fit; curve < 2; curve++) {
            draw_upright(p, x, last[curve], now[curve], curve ? ink : fit_ink);
            last[curve] = now[curve];
        }
    }
    if (p->fit)
        draw_upright(p, (int)fmin(SIDE / (p->fit->resolution * p->flat.edge), SIDE - 1), -1, 1, limit_ink);
}

static void write_labels(painter *p)
{
    char text[SIDE / LAM_LETTER_WIDTH];
    const int y = SIDE + PLOT + 2 * MARGIN;
    for (int quarter = 1; quarter <= 4; quarter++) {
        const int width = LAM_LETTER_WIDTH * (int)lam_format(text, 8, "%.3g", 4 / (quarter * p->flat.edge));
        lam_picture_print(&p->picture, (int)lam_min(quarter * SIDE / 4 - width / 2, SIDE - width), y, text,
                          ink);
    }
    if (!p->fit) {
        lam_picture_print(&p->picture, MARGIN, y + LINE, "no result", fit_ink);
        return;
    }
    const lam_defocus *focus = &p->fit->focus;
    lam_format(text, sizeof text, "u=%.0f v=%.0f angle=%.1f", focus->u, focus->v, focus->angle_deg);
    lam_picture_print(&p->picture, MARGIN, y + LINE, text, fit_ink);
    lam_format(text, 10, "to %.3g", p->fit->resolution);
    lam_picture_print(&p->picture, SIDE - 9 * LAM_LETTER_WIDTH, y + LINE, text, limit_ink);
}

lam_status lam_ctf_draw(const lam_ctf_params *params, const lam_spectrum *spectrum, const lam_ctf_fit *fit,
                        const char *path, lam_error *err)
{
    painter *p = calloc(1, sizeof *p);
    if (!p)
        return lam_fail_memory(err, "a picture");
    p->fit = fit;
    p->terms = fit ? lam_ctf_terms_of(&params->optics, fit->focus) : (lam_ctf_terms){1};
    lam_status status = lam_ctf_flatten(params, spectrum, &p->flat, err);
    if (!status)
        status = lam_picture_create(&p->picture, SIDE, SIDE + PLOT + 2 * MARGIN + 2 * LINE, paper, err);
    if (!status) {
        draw_plane(p, gather(p));
        draw_profiles(p);
        write_labels(p);
        status = lam_picture_write(&p->picture, path, err);
    }
    free(p->picture.pixels);
    free(p->flat.samples);
    free(p);
    return status;
}
