#include "io/hdf5_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/fork.h"
#include "core/library.h"

struct lam_hdf5_library lam_h5;

static char load_failure[512];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
LAM_HOLD_OVER_FORK(lock)
static H5E_auto2_t saved_printer;
static void *saved_printer_data;

/* Expands its argument first: some names are macros for a numbered version. */
#define QUOTE(name) #name
#define FUNCTION(name) BIND(H5##name, name)
#define CONSTANT(name) BIND(H5##name##_g, name)
#define BIND(symbol, member) {QUOTE(symbol), &lam_h5.member},

static void load(void)
{
    static const lam_symbol symbols[] = {LAM_HDF5_FUNCTIONS(FUNCTION) LAM_HDF5_CONSTANTS(CONSTANT)};

    /* The first is the Python package's, and leads to the copy in a wheel. */
    static const char *const places[] = {"liblamella-hdf5.so", LAM_HDF5_FOLDER "/" LAM_HDF5_SONAME,
                                         LAM_HDF5_SONAME};
    void *library = NULL;
    for (size_t i = 0; !library && i < LAM_COUNT(places); i++)
        library = dlopen(places[i], RTLD_LAZY | RTLD_LOCAL);
    if (!library || lam_library_bind(library, symbols, LAM_COUNT(symbols)))
        lam_format(load_failure, sizeof load_failure, "%s", dlerror());
    else if (lam_h5.open() < 0)
        lam_format(load_failure, sizeof load_failure, "it does not start");
}

lam_status lam_hdf5_load(const char *name, lam_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!load_failure[0])
        return LAM_OK;
    return lam_fail(err, LAM_ERR_FORMAT, "%s: cannot load the HDF5 library (%s); install %s", name,
                    load_failure, LAM_HDF5_SONAME);
}

/* The program around us may use the library too, and want its errors printed. */
void lam_hdf5_enter(void)
{
    pthread_mutex_lock(&lock);
    lam_h5.Eget_auto2(H5E_DEFAULT, &saved_printer, &saved_printer_data);
    lam_h5.Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void lam_hdf5_leave(void)
{
    lam_h5.Eset_auto2(H5E_DEFAULT, saved_printer, saved_printer_data);
    pthread_mutex_unlock(&lock);
}

void lam_hdf5_drop(hid_t id)
{
    if (id > 0)
        lam_h5.Idec_ref(id);
}

enum {
    CAUSE_BYTES = 1024
};

static herr_t keep_deepest(unsigned depth, const H5E_error2_t *error, void *cause)
{
    if (depth == 0 && error->desc)
        lam_format(cause, CAUSE_BYTES, "%s", error->desc);
    return 0;
}

lam_status lam_hdf5_fail(lam_error *err, const char *name, const char *action)
{
    char cause[CAUSE_BYTES] = "no reason given";
    lam_h5.Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_deepest, cause);
    if (strstr(cause, "unable to lock") || strstr(cause, "already open for write"))
        return lam_fail(err, LAM_ERR_IO, "%s: another program has it open for writing; close it there first",
                        name);
    if (strstr(cause, "bad version number") || strstr(cause, "wrong version number"))
        return lam_fail(err, LAM_ERR_FORMAT,
                        "%s: cannot %s (HDF5: %s); it is damaged or newer than HDF5 %d.%d, so save it in an "
                        "earlier format",
                        name, action, cause, H5_VERS_MAJOR, H5_VERS_MINOR);
    const char *number = strstr(cause, "errno = ");
    const int code = number ? (int)strtol(number + strlen("errno = "), NULL, 10) : 0;
    if (code)
        return lam_fail_system(err, code, name, action);
    return lam_fail(err, LAM_ERR_FORMAT,
                    "%s: cannot %s (HDF5: %s); check that the file is complete and sound", name, action,
                    cause);
}
