#include "gpu/inherit.h"

#include "core/fork.h"
#include "gpu/backend.h"

#define MAX_DRIVERS 8

/* Without locks, which a child could find held. A driver counts as a GPU's until it has said otherwise. */
static struct start {
    _Atomic(const lam_backend *) backend;
    atomic_int generation; /* 0 if it has not started */
    atomic_bool lacks_gpu;
} starts[MAX_DRIVERS];
static atomic_bool is_inherited;

static struct start *start_of(const lam_backend *backend)
{
    struct start *start = starts;
    for (const lam_backend *held = NULL; start < starts + MAX_DRIVERS - 1; start++, held = NULL)
        if (atomic_compare_exchange_strong(&start->backend, &held, backend) || held == backend)
            break;
    return start;
}

void lam_backend_note_start(const lam_backend *backend)
{
    if (!backend->has_no_driver)
        atomic_store(&start_of(backend)->generation, lam_fork_generation());
}

void lam_backend_note_outcome(const lam_backend *backend, const lam_device_info *first)
{
    if (backend->has_no_driver)
        return;
    if (first)
        atomic_store(&start_of(backend)->lacks_gpu, !first->is_gpu);
    else
        atomic_store(&start_of(backend)->generation, 0);
}

lam_status lam_backend_note_inherited(lam_error *err)
{
    atomic_store(&is_inherited, true);
    return lam_backend_check_fork(NULL, err);
}

lam_status lam_backend_check_fork(const lam_backend *backend, lam_error *err)
{
    bool is_refused = atomic_load(&is_inherited);
    for (const struct start *start = starts; start < starts + MAX_DRIVERS; start++) {
        const int generation = atomic_load(&start->generation);
        if (generation && generation != lam_fork_generation())
            is_refused |= !atomic_load(&start->lacks_gpu) || atomic_load(&start->backend) == backend;
    }
    if (!is_refused || (backend && backend->has_no_driver))
        return LAM_OK;
    return lam_fail(
        err, LAM_ERR_BACKEND,
        "this process was forked after its parent had started a GPU driver, which a child cannot use; "
        "start it afresh (in Python, with the \"spawn\" start method), or choose the cpu back end");
}
