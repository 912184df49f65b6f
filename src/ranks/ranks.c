/* A job's side of the courier. */
#include "ranks/ranks.h"

#include <math.h>

#include "core/box.h"
#include "core/host.h"
#include "ranks/courier.h"
#include "ranks/launcher.h"

#define PATIENCE_SECONDS 60
#define STOP_SECONDS 0.05 /* between looks at the stop flag, which a signal handler may set */

int lam_ranks_size(const lam_ranks *ranks)
{
    return ranks ? ranks->size : 1;
}

int lam_ranks_own(const lam_ranks *ranks)
{
    return ranks ? ranks->rank : 0;
}

static lam_status copy_error(lam_error *err, const lam_error *from)
{
    return lam_fail(err, from->status, "%s", from->message);
}

/* Takes the reference, which is NULL when out of memory. */
static lam_status send(lam_ranks *ranks, lam_letter *letter, lam_error *err)
{
    if (!letter)
        return lam_fail_memory(err, "a message to another rank");
    pthread_mutex_lock(&ranks->lock);
    lam_letter **end = &ranks->job.outbox;
    while (*end)
        end = &(*end)->next;
    *end = letter;
    pthread_cond_broadcast(&ranks->changed);
    pthread_mutex_unlock(&ranks->lock);
    return LAM_OK;
}

/* ---- A job ---- */

/* Under the lock. A failure gives the bare reason and its cure. */
static lam_status claim(lam_ranks *ranks, int size, atomic_bool *stop, double patience, lam_error *err)
{
    const double to_start = fmax(patience, PATIENCE_SECONDS);
    for (const double due = lam_host_seconds() + to_start; !ranks->size && !ranks->fault.status;) {
        lam_courier_wait(ranks, STOP_SECONDS);
        if (lam_check_stop(stop, &ranks->fault) == LAM_OK && !ranks->size && lam_host_seconds() > due)
            lam_error_set(&ranks->fault, LAM_ERR_DEVICE,
                          "not all have come in %g s; start lamella on each, or raise --timeout", to_start);
    }
    if (ranks->size && ranks->size != size)
        lam_error_set(&ranks->fault, LAM_ERR_BACKEND,
                      "MPI finds %d; use the mpirun that belongs to the library, or srun --mpi=pmix",
                      ranks->size);
    if (ranks->fault.status)
        return copy_error(err, &ranks->fault);
    if (ranks->is_claimed)
        return lam_fail(err, LAM_ERR_USAGE, "another thread's job has them; run one at a time");
    ranks->job = (lam_exchange){stop, patience};
    ranks->is_claimed = ranks->is_busy = true;
    pthread_cond_broadcast(&ranks->changed);
    return LAM_OK;
}

lam_status lam_ranks_begin(atomic_bool *stop, double patience, lam_ranks **out, lam_error *err)
{
    const lam_launcher launcher = lam_launcher_read();
    *out = NULL;
    if (launcher.size == 1)
        return LAM_OK;

    lam_error why;
    lam_status status;
    if (launcher.obstacle) {
        status = lam_fail(&why, LAM_ERR_BACKEND, "%s", launcher.obstacle);
    } else {
        lam_ranks *ranks;
        status = lam_courier_summon(&ranks, &why);
        if (!status)
            status = claim(ranks, launcher.size, stop, patience > 0 ? patience : PATIENCE_SECONDS, &why);
        pthread_mutex_unlock(&ranks->lock);
        *out = status ? NULL : ranks;
    }
    return status ? lam_fail(err, status,
                             "cannot join the %d ranks: %s. With --ranks ignore each runs by itself",
                             launcher.size, why.message)
                  : LAM_OK;
}

/* A letter that cannot be sent leaves the courier nothing to wait for, so these two are tried until they go.
 */
static void insist(lam_ranks *ranks, lam_letter_kind kind, lam_status status, const char *message,
                   const char *report)
{
    const size_t first = strlen(message) + 1, second = report ? strlen(report) : 0;
    lam_letter *letter;
    while (!(letter = lam_letter_create(kind, status, NULL, (int64_t)(first + second))))
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    memcpy(letter->body, message, first);
    memcpy(letter->body + first, report ? report : "", second);
    send(ranks, letter, NULL);
}

/* Bad options and bad data are no rank's fault, and nor is what rank 0 has met too. */
static bool is_worth_naming(const lam_exchange *job, lam_status own, const lam_error *own_error)
{
    const lam_status status = job->failure.status;
    return *job->culprit && status != LAM_ERR_USAGE && status != LAM_ERR_DATA &&
           status != LAM_ERR_CANCELLED && !(own && strcmp(own_error->message, job->failure.message) == 0);
}

lam_status lam_ranks_halt(lam_ranks *ranks, lam_status status, lam_error *err)
{
    if (!ranks)
        return status;
    lam_exchange *job = &ranks->job;
    pthread_mutex_lock(&ranks->lock);
    const bool is_over = job->has_halted;
    job->has_halted = true;
    pthread_mutex_unlock(&ranks->lock);
    if (status && !is_over)
        insist(ranks, LAM_LETTER_FAIL, status, err->message, NULL);
    if (is_over || ranks->rank > 0)
        return status;

    pthread_mutex_lock(&ranks->lock);
    while (ranks->is_busy && !(job->is_deserted && (job->failure.status || !status)))
        lam_courier_wait(ranks, 1);
    if (job->failure.status) {
        const bool names = is_worth_naming(job, status, err);
        status = copy_error(err, &job->failure);
        if (names)
            lam_error_prefix(err, "%s", job->culprit);
    }
    pthread_mutex_unlock(&ranks->lock);
    return status;
}

static lam_status take_verdict(const lam_letter *farewell, char **report, lam_error *err)
{
    const char *text = farewell->body + strlen(farewell->body) + 1;
    *report = *text ? strdup(text) : NULL;
    if (*text && !*report)
        return lam_fail_memory(err, "a report");
    return lam_fail(err, (lam_status)farewell->number, "%s", farewell->body);
}

lam_status lam_ranks_end(lam_ranks *ranks, lam_status status, char **report, int *rank, lam_error *err)
{
    *rank = 0;
    if (!ranks)
        return status;
    if (ranks->rank == 0)
        insist(ranks, LAM_LETTER_VERDICT, status, status ? err->message : "", *report);
    else
        insist(ranks, LAM_LETTER_END, LAM_OK, "", NULL);

    lam_exchange *job = &ranks->job;
    pthread_mutex_lock(&ranks->lock);
    job->waiters++;
    while (ranks->is_busy)
        lam_courier_wait(ranks, 1);
    if (ranks->rank > 0) {
        free(*report);
        *report = NULL;
        *rank = job->farewell ? ranks->rank : 0;
        status = job->farewell ? take_verdict(job->farewell, report, err) : copy_error(err, &ranks->fault);
    }
    for (lam_letter *unsent; (unsent = job->outbox); lam_letter_drop(unsent))
        job->outbox = unsent->next;
    lam_letter_drop(job->answer);
    lam_letter_drop(job->farewell);
    ranks->is_claimed = false;
    pthread_mutex_unlock(&ranks->lock);
    return status;
}

/* ---- Meetings ---- */

/* Takes the reference. Whatever has ended the job, the wait is only cancelled: halting gives the cause. */
static lam_status ask(lam_ranks *ranks, lam_letter *question, lam_letter **answer, lam_error *err)
{
    lam_exchange *job = &ranks->job;
    pthread_mutex_lock(&ranks->asking);
    lam_status status = send(ranks, question, err);
    pthread_mutex_lock(&ranks->lock);
    job->waiters++;
    while (!status && !(status = lam_check_stop(job->stop, err)) && !job->answer && !job->failure.status)
        lam_courier_wait(ranks, STOP_SECONDS);
    job->waiters--;
    if (!status && !job->answer)
        status = lam_fail(err, LAM_ERR_CANCELLED, "cancelled");
    *answer = status ? NULL : job->answer;
    job->answer = status ? job->answer : NULL;
    pthread_mutex_unlock(&ranks->lock);
    pthread_mutex_unlock(&ranks->asking);
    return status;
}

/* Every meeting is this: what the ranks bring, each for a place of its own choosing, ORed together. */
static lam_status pool(lam_ranks *ranks, uint64_t topic, const void *data, int64_t offset, int64_t bytes,
                       lam_letter **sum, lam_error *err)
{
    lam_letter *letter = lam_letter_create(LAM_LETTER_MEET, (int64_t)topic, data, bytes);
    if (letter)
        letter->offset = offset;
    *sum = letter;
    if (ranks)
        return ask(ranks, letter, sum, err);
    return letter ? LAM_OK : lam_fail_memory(err, "a job");
}

/* Takes the reference, and gives the body as a block to free(). */
static void *unwrap(lam_letter *letter)
{
    return memmove(letter, letter->body, letter->bytes + 1);
}

lam_status lam_ranks_meet(lam_ranks *ranks, uint64_t topic, lam_error *err)
{
    lam_letter *sum = NULL;
    const lam_status status = ranks ? pool(ranks, topic, NULL, 0, 0, &sum, err) : LAM_OK;
    lam_letter_drop(sum);
    return status;
}

/* The length serves as the topic, so that ranks which differ in it are told so. */
static lam_status pool_in_place(lam_ranks *ranks, void *data, int64_t bytes, bool brings, lam_error *err)
{
    if (!ranks)
        return LAM_OK;
    lam_letter *sum;
    LAM_TRY(pool(ranks, bytes, data, 0, brings ? bytes : 0, &sum, err));
    memcpy(data, sum->body, lam_min(bytes, sum->bytes));
    lam_letter_drop(sum);
    return LAM_OK;
}

lam_status lam_ranks_unite(lam_ranks *ranks, void *data, int64_t bytes, lam_error *err)
{
    return pool_in_place(ranks, data, bytes, true, err);
}

lam_status lam_ranks_follow(lam_ranks *ranks, void *data, int64_t bytes, lam_error *err)
{
    return pool_in_place(ranks, data, bytes, lam_ranks_leads(ranks), err);
}

lam_status lam_ranks_gather(lam_ranks *ranks, const void *own, int64_t bytes, void **all, lam_error *err)
{
    lam_letter *sum;
    *all = NULL;
    LAM_TRY(pool(ranks, bytes, own, lam_ranks_own(ranks) * bytes, bytes, &sum, err));
    *all = unwrap(sum);
    return LAM_OK;
}

lam_status lam_ranks_compare(lam_ranks *ranks, uint64_t value, int *other, lam_error *err)
{
    uint64_t *all;
    LAM_TRY(lam_ranks_gather(ranks, &value, sizeof value, (void **)&all, err));
    *other = 0;
    for (int rank = lam_ranks_size(ranks) - 1; rank > 0; rank--)
        *other = all[rank] != all[0] ? rank : *other;
    free(all);
    return LAM_OK;
}

lam_status lam_ranks_add(lam_ranks *ranks, int64_t *values, int count, lam_error *err)
{
    int64_t *all;
    LAM_TRY(lam_ranks_gather(ranks, values, count * (int64_t)sizeof *values, (void **)&all, err));
    memset(values, 0, count * sizeof *values);
    for (int i = 0; i < count * lam_ranks_size(ranks); i++)
        values[i % count] += all[i];
    free(all);
    return LAM_OK;
}

lam_status lam_ranks_follow_copy(lam_ranks *ranks, const void *data, int64_t *bytes, void **copy,
                                 lam_error *err)
{
    lam_letter *sum;
    *copy = NULL;
    LAM_TRY(pool(ranks, 0, data, 0, lam_ranks_leads(ranks) ? *bytes : 0, &sum, err));
    *bytes = sum->bytes;
    *copy = unwrap(sum);
    return LAM_OK;
}

/* ---- Between meetings ---- */

lam_status lam_deal_take(lam_deal *deal, int64_t *number, lam_error *err)
{
    const int64_t taken = atomic_fetch_add(&deal->taken, 1);
    *number = deal->first + taken;
    if (!deal->ranks || taken < deal->count)
        return LAM_OK;
    lam_letter *answer;
    LAM_TRY(ask(deal->ranks, lam_letter_create(LAM_LETTER_TAKE, 0, NULL, 0), &answer, err));
    *number = deal->reserved + answer->number;
    lam_letter_drop(answer);
    return LAM_OK;
}

lam_status lam_ranks_post(lam_ranks *ranks, lam_news news, const void *data, int64_t bytes, lam_error *err)
{
    return ranks ? send(ranks, lam_letter_create(LAM_LETTER_POST, news, data, bytes), err) : LAM_OK;
}

void lam_ranks_listen(lam_ranks *ranks, lam_news news, lam_listener *listener, void *user)
{
    if (!ranks)
        return;
    pthread_mutex_lock(&ranks->lock);
    ranks->job.listeners[news].call = listener;
    ranks->job.listeners[news].user = user;
    pthread_mutex_unlock(&ranks->lock);
}
