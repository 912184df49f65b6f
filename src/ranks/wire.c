/* Open MPI 3, 4 and 5 share one binary interface, libmpi.so.40, in which a handle is a pointer and each
 * predefined one is the address of a symbol. The little of it that is used is declared here, so that building
 * takes no MPI. */
#include "ranks/wire.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include "core/box.h"
#include "core/library.h"

#define LIBRARY "libmpi.so.40"

enum {
    ANY_SOURCE = -1,
    THREAD_FUNNELED = 1,
    THREAD_MULTIPLE = 3,
    TAGS = 32768, /* the least that the standard allows */
};

typedef struct mpi_status {
    int source, tag, error, is_cancelled;
    size_t count;
} mpi_status;

typedef struct transit {
    struct transit *next;
    lam_letter *letter;
    int peer;
    void *request; /* NULL once it has ended */
} transit;

struct lam_wire {
    int (*Initialized)(int *flag);
    int (*Finalized)(int *flag);
    int (*Init_thread)(int *argc, char ***argv, int required, int *provided);
    int (*Query_thread)(int *provided);
    int (*Finalize)(void);
    int (*Comm_dup)(void *comm, void **copy);
    int (*Comm_set_errhandler)(void *comm, void *handler);
    int (*Comm_rank)(void *comm, int *rank);
    int (*Comm_size)(void *comm, int *size);
    int (*Isend)(const void *data, int count, void *type, int to, int tag, void *comm, void **request);
    int (*Irecv)(void *data, int count, void *type, int from, int tag, void *comm, void **request);
    int (*Iprobe)(int from, int tag, void *comm, int *flag, mpi_status *status);
    int (*Get_count)(const mpi_status *status, void *type, int *count);
    int (*Test)(void **request, int *flag, mpi_status *status);
    void *comm_world, *byte, *errors_return;

    bool has_started_mpi;
    void *comm;
    int tag;
    transit *leaving, *arriving; /* oldest first */
};

/* ---- Opening ---- */

/* Open MPI's components expect its symbols in the global scope. An installation that the loader does not know
 * of is found by its mpirun. */
static void *load_library(char why[256])
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    lam_format(why, 256, "%s", library ? "" : dlerror());
    for (const char *at = getenv("PATH"); !library && at && *at; at += *at == ':') {
        const int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        lam_format(path, sizeof path, "%.*s/mpirun", length, at);
        const bool has_mpirun = *at == '/' && access(path, X_OK) == 0;
        for (int is_64 = 0; has_mpirun && !library && is_64 < 2; is_64++) {
            lam_format(path, sizeof path, "%.*s/../lib%s/" LIBRARY, length, at, is_64 ? "64" : "");
            library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
        }
        at += length;
    }
    return library;
}

static lam_status load(lam_wire *w, lam_error *err)
{
    char why[256];
    void *library = load_library(why);
    if (!library)
        return lam_fail(err, LAM_ERR_BACKEND, "%s; install Open MPI or name its folder in LD_LIBRARY_PATH",
                        why);

#define CALL(name)             \
    {                          \
        "MPI_" #name, &w->name \
    }
#define HANDLE(name)                \
    {                               \
        "ompi_mpi_" #name, &w->name \
    }
    const lam_symbol symbols[] = {
        CALL(Initialized),     CALL(Finalized),
        CALL(Init_thread),     CALL(Query_thread),
        CALL(Finalize),        CALL(Comm_dup),
        CALL(Comm_rank),       CALL(Comm_size),
        CALL(Isend),           CALL(Comm_set_errhandler),
        CALL(Irecv),           CALL(Iprobe),
        CALL(Get_count),       CALL(Test),
        HANDLE(comm_world),    HANDLE(byte),
        HANDLE(errors_return),
    };
    const size_t count = sizeof symbols / sizeof *symbols;
    const char *missing = lam_library_bind(library, symbols, count);
    if (missing)
        return lam_fail(err, LAM_ERR_BACKEND, LIBRARY " lacks %s; put Open MPI's first in LD_LIBRARY_PATH",
                        missing);
    /* A program that links MPI has copies of the handles, and those are the ones in use. */
    lam_library_bind(RTLD_DEFAULT, symbols, count);
    return LAM_OK;
}

static lam_status check(int code, const char *call, lam_error *err)
{
    return code ? lam_fail(err, LAM_ERR_IO, "MPI_%s failed with code %d; check the network", call, code)
                : LAM_OK;
}

#define MPI(w, call, ...) check((w)->call(__VA_ARGS__), #call, err)

static lam_status start(lam_wire *w, int *rank, int *size, lam_error *err)
{
    int has_ended, has_begun, threading;
    LAM_TRY(load(w, err));
    LAM_TRY(MPI(w, Finalized, &has_ended));
    LAM_TRY(MPI(w, Initialized, &has_begun));
    if (has_ended)
        return lam_fail(err, LAM_ERR_USAGE, "the program has ended MPI; run the job before that");
    LAM_TRY(has_begun ? MPI(w, Query_thread, &threading)
                      : MPI(w, Init_thread, NULL, NULL, THREAD_FUNNELED, &threading));
    if (has_begun && threading < THREAD_MULTIPLE)
        return lam_fail(err, LAM_ERR_USAGE,
                        "the program started MPI for one thread; ask for MPI_THREAD_MULTIPLE");
    w->has_started_mpi = !has_begun;
    LAM_TRY(MPI(w, Comm_dup, w->comm_world, &w->comm));
    LAM_TRY(MPI(w, Comm_set_errhandler, w->comm, w->errors_return));
    LAM_TRY(MPI(w, Comm_rank, w->comm, rank));
    return MPI(w, Comm_size, w->comm, size);
}

lam_status lam_wire_open(lam_wire **out, int *rank, int *size, lam_error *err)
{
    lam_wire *wire = calloc(1, sizeof *wire);
    const lam_status status = wire ? start(wire, rank, size, err) : lam_fail_memory(err, "MPI");
    if (status)
        free(wire);
    *out = status ? NULL : wire;
    return status;
}

void lam_wire_close(lam_wire *wire)
{
    if (wire->has_started_mpi)
        wire->Finalize();
    free(wire);
}

void lam_wire_next_conversation(lam_wire *wire)
{
    wire->tag = (wire->tag + 1) % TAGS;
}

/* ---- Traffic ---- */

/* Takes the reference, which may be NULL. Gives NULL when out of memory. */
static transit *append(transit **list, int peer, lam_letter *letter)
{
    while (*list)
        list = &(*list)->next;
    *list = letter ? malloc(sizeof **list) : NULL;
    if (*list)
        **list = (transit){.letter = letter, .peer = peer};
    else
        lam_letter_drop(letter);
    return *list;
}

static lam_letter *take_out(transit **place)
{
    transit *gone = *place;
    lam_letter *letter = gone->letter;
    *place = gone->next;
    free(gone);
    return letter;
}

lam_status lam_wire_send(lam_wire *w, int to, lam_letter *letter, lam_error *err)
{
    const int64_t bytes = LAM_LETTER_HEAD_BYTES + letter->bytes;
    transit *t = bytes <= INT_MAX ? append(&w->leaving, to, lam_letter_hold(letter)) : NULL;
    if (!t)
        return lam_fail_memory(err, "a message to another rank");
    return MPI(w, Isend, &letter->kind, (int)bytes, w->byte, to, w->tag, w->comm, &t->request);
}

static lam_status move_on(lam_wire *w, transit *t, lam_error *err)
{
    int has_ended = true;
    if (t->request)
        LAM_TRY(MPI(w, Test, &t->request, &has_ended, &(mpi_status){0}));
    t->request = has_ended ? NULL : t->request;
    return LAM_OK;
}

static lam_status accept_next(lam_wire *w, lam_error *err)
{
    int is_there, bytes;
    mpi_status status;
    LAM_TRY(MPI(w, Iprobe, ANY_SOURCE, w->tag, w->comm, &is_there, &status));
    if (!is_there)
        return LAM_OK;
    LAM_TRY(MPI(w, Get_count, &status, w->byte, &bytes));
    transit *t = append(&w->arriving, status.source,
                        lam_letter_create(0, 0, NULL, lam_max(bytes - LAM_LETTER_HEAD_BYTES, 0)));
    if (!t)
        return lam_fail_memory(err, "a message from another rank");
    return MPI(w, Irecv, &t->letter->kind, bytes, w->byte, t->peer, w->tag, w->comm, &t->request);
}

/* A long letter holds up those of its own sender, and no others. */
static bool is_next_of_its_sender(const lam_wire *w, const transit *t)
{
    const transit *first = w->arriving;
    while (first->peer != t->peer)
        first = first->next;
    return first == t;
}

lam_status lam_wire_receive(lam_wire *w, int *from, lam_letter **letter, lam_error *err)
{
    *letter = NULL;
    for (transit **t = &w->leaving; *t;) {
        LAM_TRY(move_on(w, *t, err));
        if ((*t)->request)
            t = &(*t)->next;
        else
            lam_letter_drop(take_out(t));
    }
    LAM_TRY(accept_next(w, err));
    for (transit **t = &w->arriving; *t; t = &(*t)->next) {
        LAM_TRY(move_on(w, *t, err));
        if (!(*t)->request && is_next_of_its_sender(w, *t)) {
            *from = (*t)->peer;
            *letter = take_out(t);
            break;
        }
    }
    return LAM_OK;
}

bool lam_wire_is_sending(const lam_wire *wire)
{
    return wire->leaving != NULL;
}
