#include "ct/opposites.h"

#include <stdlib.h>
#include <string.h>

#include "core/exact.h"

#define STRIPE_REACH 5 /* the widest stripe that is removed, in columns */
#define MOST_BINS 1024
#define WIDEST_BIN 0.1 /* radians, unless the views are sparser */
#define WIDEST_STEP 0.5

/* ---- Bins of views ---- */

static void fill_bins(lam_opposites *o, const lam_sorted_views *views, int64_t slots)
{
    const int64_t columns = o->columns, count = views->sample->views;
    const lam_ranked *order = views->order;
    const double width = o->arc.length / (double)slots;
    for (int64_t from = 0, to; from < count; from = to, o->bins++) {
        const double end = o->bins < slots - 1 ? (floor(order[from].key / width) + 1) * width : INFINITY;
        for (to = from + 1; to < count && order[to].key < end;)
            to++;
        const double part = 1 / (double)(to - from);
        for (int64_t i = from; i < to; i++) {
            o->angles[o->bins] += part * order[i].key;
            for (int64_t row = 0; row < o->rows; row++) {
                const float *view = lam_sorted_line(views, i, row);
                float *bin = o->values + (o->bins * o->rows + row) * columns;
                for (int64_t x = 0; x < columns; x++)
                    bin[x] += (float)part * view[x];
            }
        }
    }
}

/* Near an edge the window shrinks, so that it stays centred. */
static float median_about(const float *line, int64_t count, int64_t at)
{
    const int64_t reach = lam_min(STRIPE_REACH, lam_min(at, count - 1 - at));
    float sorted[2 * STRIPE_REACH + 1] = {0};
    for (int64_t i = 0; i <= 2 * reach; i++) {
        int64_t place = i;
        for (; place > 0 && sorted[place - 1] > line[at - reach + i]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = line[at - reach + i];
    }
    return sorted[reach];
}

/* A stripe is its own mirror image, and would draw the centre to itself. */
static void remove_stripes(const lam_opposites *o, float *means, float *stripes)
{
    const int64_t count = o->rows * o->columns;
    for (int64_t bin = 0; bin < o->bins; bin++)
        for (int64_t i = 0; i < count; i++)
            means[i] += o->values[bin * count + i] / (float)o->bins;
    for (int64_t i = 0; i < count; i++)
        stripes[i] = means[i] - median_about(means + i - i % o->columns, o->columns, i % o->columns);
    for (int64_t bin = 0; bin < o->bins; bin++)
        for (int64_t i = 0; i < count; i++)
            o->values[bin * count + i] -= stripes[i];
}

static double typical_step(const lam_ranked *order, int64_t views, const lam_arc *arc)
{
    int64_t distinct = 1;
    for (int64_t i = 1; i < views; i++)
        distinct += order[i].key - order[i - 1].key > arc->covered / (double)views / 4;
    return arc->covered / (double)distinct;
}

lam_status lam_opposites_init(lam_opposites *o, const lam_sorted_views *views, double blur, lam_error *err)
{
    const lam_arc *arc = &views->arc;
    *o = (lam_opposites){views->sample->columns, views->sample->rows, views->sample->source_detector, *arc};

    /* A detail at the detector's edge moves by `reach` columns a radian. */
    const double reach = (double)o->columns / 2, step = typical_step(views->order, views->sample->views, arc);
    if (step > WIDEST_STEP)
        return lam_fail(err, LAM_ERR_USAGE, "the views are too far apart");
    const double wanted = fmax(fmax(blur / reach, M_PI - arc->length), arc->length / MOST_BINS);
    o->step = step * fmax(round(fmin(wanted, WIDEST_BIN) / step), 1);
    o->blur = fmax(blur, fmin(o->step * reach / 3, reach / 16));

    const int64_t slots = lam_max(llround(arc->length / o->step), 2), count = o->rows * o->columns;
    o->angles = calloc(slots, sizeof *o->angles);
    o->bends = calloc(o->columns, sizeof *o->bends);
    o->values = calloc((slots + 2) * count, sizeof *o->values);
    if (!o->angles || !o->bends || !o->values)
        return lam_fail_memory(err, "finding the centre");
    fill_bins(o, views, slots);
    remove_stripes(o, o->values + slots * count, o->values + (slots + 1) * count);
    return LAM_OK;
}

void lam_opposites_release(lam_opposites *o)
{
    free(o->angles);
    free(o->bends);
    free(o->values);
}

/* ---- Pairs ---- */

lam_pairs lam_opposites_aim(lam_opposites *o, double center, int64_t most)
{
    for (int64_t x = 0; x < o->columns && o->source_detector > 0; x++)
        o->bends[x] = atan(((double)x - center) / o->source_detector);
    const double half_fan = fmin(-o->bends[0], o->bends[o->columns - 1]);
    const double overlap = o->angles[o->bins - 1] - o->angles[0] - M_PI;
    const double span = fmin(overlap + 2 * half_fan, M_PI);
    if (span < o->step) {
        const double lag = 2 * half_fan - overlap;
        return (lam_pairs){1, o->angles[0] + half_fan - fmin(lag, 0) / 2,
                           .lag = lag > o->step / 1000 ? lag : 0};
    }
    const int64_t count = lam_min(llround(span / o->step), most);
    const double step = span / (double)count;
    return (lam_pairs){count, o->angles[0] - half_fan + step / 2, step};
}

static bool is_known(const lam_opposites *o, double angle)
{
    for (int i = 0; i < lam_min(o->arc.gap_count, LAM_ARC_GAPS); i++)
        if (angle > o->arc.gaps[i][0] && angle < o->arc.gaps[i][1])
            return false;
    return angle > o->angles[0] - o->step / 4 && angle < o->angles[o->bins - 1] + o->step / 4;
}

static void interpolate(const lam_opposites *o, double angle, float *lines, float *known)
{
    const int64_t count = o->rows * o->columns;
    const double lowest = (o->arc.length - LAM_TURN) / 2;
    for (int64_t x = 0, bin = 0; x < o->columns; x++) {
        const double wanted = lowest + lam_angle_wrap(angle + o->bends[x] - lowest, LAM_TURN);
        bin = wanted < o->angles[bin] ? 0 : bin;
        while (bin + 2 < o->bins && o->angles[bin + 1] < wanted)
            bin++;
        const double along = (wanted - o->angles[bin]) / (o->angles[bin + 1] - o->angles[bin]);
        const float t = (float)fmin(fmax(along, 0), 1);
        known[x] = is_known(o, wanted);
        for (int64_t i = x; i < count; i += o->columns)
            lines[i] = (1 - t) * o->values[bin * count + i] + t * o->values[(bin + 1) * count + i];
    }
}

static float median_of_3(float a, float b, float c)
{
    return lam_fmax(lam_fmin(a, b), lam_fmin(lam_fmax(a, b), c));
}

/* The median of five, against dead columns and zingers. `to` also gets `margin` copies of each end. */
static void despeckle(float *restrict to, const float *restrict line, int64_t count, int64_t margin)
{
    for (int64_t x = 2; x < count - 2; x++) {
        const float *v = line + x;
        to[x] = median_of_3(lam_fmax(lam_fmin(v[-2], v[-1]), lam_fmin(v[1], v[2])),
                            lam_fmin(lam_fmax(v[-2], v[-1]), lam_fmax(v[1], v[2])), v[0]);
    }
    for (int64_t x = -margin; x < 2; x++) {
        to[x] = to[2];
        to[count - 1 - x] = to[count - 3];
    }
}

static int64_t blur_reach(const lam_opposites *o)
{
    return (int64_t)ceil(3.5 * o->blur);
}

int64_t lam_opposites_work(const lam_opposites *o)
{
    return o->columns + 2 * blur_reach(o);
}

void lam_opposites_draw(const lam_opposites *o, double angle, double mirror, float *slopes, float *known,
                        float *work)
{
    const int64_t columns = o->columns, reach = blur_reach(o), edge = 2 + (int64_t)(1.5 * o->blur);
    interpolate(o, angle, slopes, known);
    const double first = (double)edge, last = (double)(columns - 1 - edge);
    for (int64_t x = 0; x < columns; x++)
        if ((double)x < fmax(first, mirror - last) || (double)x > fmin(last, mirror - first))
            known[x] = 0;

    for (float *line = slopes, *clean = work + reach; line < slopes + o->rows * columns; line += columns) {
        despeckle(clean, line, columns, reach);
        memset(line, 0, columns * sizeof *line);
        for (int64_t i = 1; i <= reach; i++) {
            const double z = (double)i / o->blur;
            const float tap = (float)(z * exp(-z * z / 2));
            for (int64_t x = 0; x < columns; x++)
                line[x] += tap * (clean[x + i] - clean[x - i]);
        }
        for (int64_t x = 0; x < columns; x++)
            line[x] *= known[x];
    }
}
