/* Fourier transforms for a GPU that has no library for them: Stockham's passes, one launch for each factor of
 * the length. A length with a large prime factor becomes a convolution, by Bluestein's method:
 *
 *     X[k] = c[k] sum x[j] c[j] conj(c[k - j]),   where c[j] = exp(-pi i j^2 / length) */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/box.h"
#include "gpu/fft_engine.h"
#include "gpu/stockham_math.h"

enum {
    USUAL_RADIX = 16, /* beyond which a pass's arithmetic costs more than another pass */
    MOST_PASSES = 24,
};

extern const lam_module lam_module_stockham;
static const lam_kernel join = {"lam_stockham_join", &lam_module_stockham, STOCKHAM_THREADS};
static const lam_kernel weigh = {"lam_stockham_weigh", &lam_module_stockham, STOCKHAM_THREADS};

typedef struct stockham_plan {
    lam_fft_plan base;
    int64_t inner; /* the length that the passes transform: the plan's own, or the convolution's */
    stockham_pass passes[MOST_PASSES];
    int count;
    lam_buffer *table;
    int64_t roots_at[MOST_PASSES], chirp_at, response_at, points; /* in the table */
} stockham_plan;

static int64_t bytes_of(int64_t points)
{
    return points * (int64_t)sizeof(stockham_point);
}

/* ---- Planning ---- */

static void add_pass(stockham_plan *plan, int64_t radix, int64_t done)
{
    plan->roots_at[plan->count] = plan->points;
    plan->passes[plan->count++] = (stockham_pass){0, (int32_t)plan->inner, (int32_t)radix, (int32_t)done};
    plan->points += radix * (radix + done);
}

/* False if a factor is too large. There are at least two passes, so that the last can write where the first
 * read. */
static bool factorise(stockham_plan *plan, int64_t length)
{
    plan->inner = length;
    plan->points = plan->count = 0;
    for (int64_t done = 1, radix; done < length || plan->count < 2; done *= radix) {
        const int64_t rest = length / done;
        for (radix = USUAL_RADIX; rest % radix; radix--)
            continue;
        while (rest > 1 && (radix == 1 || rest % radix))
            if (++radix > STOCKHAM_MAX_RADIX)
                return false;
        add_pass(plan, radix, done);
    }
    return true;
}

/* exp(-2 pi i turns / whole) */
static stockham_point root(int64_t turns, int64_t whole)
{
    const double angle = -2 * M_PI * (double)(turns % whole) / (double)whole;
    return (stockham_point){(float)cos(angle), (float)sin(angle)};
}

static void fill_roots(stockham_point *to, int64_t radix, int64_t done)
{
    for (int64_t i = 0; i < radix * radix; i++)
        *to++ = root(i / radix * (i % radix), radix);
    for (int64_t i = 0; i < radix * done; i++)
        *to++ = root(i / done * (i % done), radix * done);
}

/* The response is the transform of conj(c), and carries the convolution's scale. */
static lam_status fill_chirps(const stockham_plan *plan, stockham_point *table, lam_error *err)
{
    const int64_t length = plan->base.length, inner = plan->inner;
    stockham_point *rows = calloc(2 * inner, sizeof *rows), *from = rows;
    if (!rows)
        return lam_fail_memory(err, "its plan");
    for (int64_t j = 0; j < length; j++) {
        const stockham_point c = table[plan->chirp_at + j] = root(j * j, 2 * length);
        rows[j] = rows[(inner - j) % inner] = (stockham_point){c.x / (float)inner, -c.y / (float)inner};
    }
    for (int i = 0; i < plan->count; i++) {
        stockham_point *to = from == rows ? rows + inner : rows;
        for (int32_t thread = 0; thread < inner / plan->passes[i].radix; thread++)
            stockham_join(plan->passes[i], thread, from, to, table + plan->roots_at[i]);
        from = to;
    }
    memcpy(table + plan->response_at, from, bytes_of(inner));
    free(rows);
    return LAM_OK;
}

static lam_status upload(lam_device *device, lam_span to, lam_span from, lam_error *err)
{
    lam_queue *queue = NULL;
    lam_event *arrived = NULL;
    lam_status status = lam_queue_create(device, &queue, err);
    if (!status)
        status = lam_event_create(device, &arrived, err);
    if (!status)
        status = lam_queue_copy(queue, to, from, err);
    if (!status)
        status = lam_event_record(arrived, queue, err);
    if (!status)
        status = lam_event_wait(arrived, (lam_deadline){60}, err);
    lam_queue_destroy(queue);
    lam_event_destroy(arrived);
    return status;
}

static lam_status stockham_make(lam_fft_plan *base, lam_error *err)
{
    stockham_plan *plan = (stockham_plan *)base;
    const bool convolves = !factorise(plan, base->length);
    if (convolves) {
        factorise(plan, lam_fft_good_length(2 * base->length - 1));
        plan->chirp_at = plan->points;
        plan->response_at = plan->chirp_at + base->length;
        plan->points = plan->response_at + plan->inner;
    }
    lam_buffer *pinned;
    LAM_TRY(lam_buffer_create(base->device, LAM_MEMORY_DEVICE, bytes_of(plan->points), &plan->table, err));
    LAM_TRY(lam_buffer_create(base->device, LAM_MEMORY_PINNED, bytes_of(plan->points), &pinned, err));
    stockham_point *table = lam_span_host(lam_buffer_span(pinned), LAM_WRITE);
    for (int i = 0; i < plan->count; i++)
        fill_roots(table + plan->roots_at[i], plan->passes[i].radix, plan->passes[i].done);
    lam_status status = convolves ? fill_chirps(plan, table, err) : LAM_OK;
    if (!status)
        status = upload(base->device, lam_buffer_span(plan->table), lam_buffer_span(pinned), err);
    lam_buffer_destroy(pinned);
    return status;
}

static void stockham_unmake(lam_fft_plan *plan)
{
    lam_buffer_destroy(((stockham_plan *)plan)->table);
}

/* ---- Running ---- */

/* The rows move between the halves of the spare memory, and with the last step back into the batch. */
typedef struct relay {
    lam_queue *queue;
    const stockham_plan *plan;
    lam_span batch, halves[2];
    int steps, last;
} relay;

static lam_status step(relay *r, lam_launch bare, int64_t threads, int64_t table_at, lam_error *err)
{
    const lam_span table = lam_buffer_span(r->plan->table);
    const int i = r->steps++;
    const lam_launch launch = {
        bare.kernel, lam_div_up(threads, STOCKHAM_THREADS), bare.params, bare.params_bytes,
        .args = {{i == 0 ? r->batch : r->halves[(i - 1) % 2], LAM_READ},
                 {i == r->last ? r->batch : r->halves[i % 2], LAM_WRITE},
                 {lam_span_part(table, bytes_of(table_at), table.bytes - bytes_of(table_at)), LAM_READ}}};
    return lam_launch_bare(r->queue, &launch, err);
}

static lam_status transform(relay *r, lam_error *err)
{
    for (int i = 0; i < r->plan->count; i++) {
        stockham_pass p = r->plan->passes[i];
        p.threads = (int32_t)r->plan->base.batch * (p.length / p.radix);
        LAM_TRY(step(r, (lam_launch){&join, 0, &p, sizeof p}, p.threads, r->plan->roots_at[i], err));
    }
    return LAM_OK;
}

static lam_status multiply(relay *r, int64_t from_length, int64_t to_length, int64_t table_at, lam_error *err)
{
    const stockham_weighing p = {(int32_t)(r->plan->base.batch * to_length), (int32_t)from_length,
                                 (int32_t)to_length, .is_reversed = r->steps == r->last};
    return step(r, (lam_launch){&weigh, 0, &p, sizeof p}, p.threads, table_at, err);
}

static lam_status stockham_run(lam_queue *queue, lam_fft_plan *base, lam_span data, lam_span spare,
                               lam_error *err)
{
    const stockham_plan *plan = (stockham_plan *)base;
    const int64_t length = base->length, inner = plan->inner, half = bytes_of(base->batch * inner);
    relay r = {queue,
               plan,
               data,
               {lam_span_part(spare, 0, half), lam_span_part(spare, half, half)},
               .last = inner == length ? plan->count - 1 : 2 * plan->count + 2};
    if (inner == length)
        return transform(&r, err);

    /* An inverse transform is a forward one, read backwards. */
    LAM_TRY(multiply(&r, length, inner, plan->chirp_at, err));
    LAM_TRY(transform(&r, err));
    LAM_TRY(multiply(&r, inner, inner, plan->response_at, err));
    LAM_TRY(transform(&r, err));
    return multiply(&r, inner, length, plan->chirp_at, err);
}

const lam_fft_engine lam_fft_stockham = {
    .plan_size = sizeof(stockham_plan),
    .plan = stockham_make,
    .destroy = stockham_unmake,
    .run_batch = stockham_run,
};
