#include "io/hdf5_find.h"

#include <stdlib.h>
#include <string.h>

#include "core/grow.h"
#include "io/hdf5_field.h"

enum {
    MAX_DEPTH = 32,
    MAX_OBJECTS = 20000, /* beyond this the search is slow, and nothing is obvious anyway */
};

/* A group or a candidate, however many names it has. */
struct object {
    uint64_t identity;
    int merit; /* 0 for a group */
    char *path;
};

enum {
    IS_CANDIDATE = 1,
    IS_MAIN = 2,
    IS_VOLUME = 4,
};

struct search {
    lam_hdf5_choice *choice;
    lam_hdf5_visitor *see; /* may be NULL */
    void *user;
    struct object *objects;
    int64_t count;
    bool is_out_of_memory, is_incomplete;
    int lost_merit; /* a candidate with less is not obvious */

    int depth;
    char path[PATH_MAX];
    const char *signal; /* the name of the current group's main dataset */
};

bool lam_hdf5_file_of(hid_t object, char path[PATH_MAX], struct stat *status)
{
    return lam_h5.Fget_name(object, path, PATH_MAX) > 0 && stat(path, status) == 0;
}

/* The library's own file numbers change whenever a linked file is opened again. */
uint64_t lam_hdf5_identity(hid_t object)
{
    H5G_stat_t info = {0};
    char path[PATH_MAX];
    struct stat file = {0};
    lam_h5.Gget_objinfo(object, ".", true, &info);
    lam_hdf5_file_of(object, path, &file);
    return lam_hash(lam_hash_file(file.st_dev, &file), info.objno, sizeof info.objno);
}

/* Returns whether the object is new. */
static bool record(struct search *search, hid_t id, int merit)
{
    const uint64_t identity = lam_hdf5_identity(id);
    for (int64_t i = 0; i < search->count; i++) {
        if (search->objects[i].identity == identity) {
            search->objects[i].merit |= merit;
            return false;
        }
    }
    struct object *objects = lam_grow(search->objects, search->count, sizeof *objects);
    char *path = objects ? strdup(search->path) : NULL;
    search->objects = objects ? objects : search->objects;
    search->is_out_of_memory |= !path;
    if (path)
        objects[search->count++] = (struct object){identity, merit, path};
    return path != NULL;
}

/* Ends a list that is full with an ellipsis. */
static void list(char *listing, size_t size, const char *item)
{
    if (strlen(listing) + strlen(item) + 16 < size && !strstr(listing, ", ..."))
        lam_append(listing, size, "%s%s", *listing ? ", " : "", item);
    else if (!strstr(listing, ", ..."))
        lam_append(listing, size, ", ...");
}

static int merit_of_name(const struct search *search, const char *name)
{
    if (!strcmp(search->path, "/exchange/data"))
        return IS_MAIN | IS_VOLUME;
    return strcmp(name, search->signal) == 0 ? IS_MAIN : 0;
}

/* It may have been a volume. */
static void consider_lost(struct search *search, const char *name, const H5L_info_t *link)
{
    lam_hdf5_choice *choice = search->choice;
    const int merit = IS_VOLUME | merit_of_name(search, name);
    if (link->type != H5L_TYPE_HARD)
        list(choice->dangling, sizeof choice->dangling, search->path);
    else if (!choice->unreadable[0] || merit > search->lost_merit)
        lam_format(choice->unreadable, sizeof choice->unreadable, "%s", search->path);
    search->lost_merit |= merit;
}

static void consider_dataset(struct search *search, hid_t dataset, const char *name)
{
    if (search->see)
        search->see(search->user, search->path, dataset);
    hsize_t shape[H5S_MAX_RANK];
    const int rank = lam_hdf5_shape(dataset, shape);
    if (rank < 2 ||
        !record(search, dataset, IS_CANDIDATE | merit_of_name(search, name) | (rank > 2 ? IS_VOLUME : 0)))
        return;
    char item[400];
    lam_format(item, sizeof item, "%s (", search->path);
    for (int i = rank - 1; i >= 0; i--)
        lam_append(item, sizeof item, "%llu%s", (unsigned long long)shape[i], i ? " x " : ")");
    list(search->choice->listing, sizeof search->choice->listing, item);
    search->choice->candidates++;
}

static void search_group(struct search *search, hid_t group);

static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    struct search *search = user;
    const size_t length = strlen(search->path);
    lam_append(search->path, sizeof search->path, "/%s", name);
    const hid_t object = lam_h5.Oopen(group, name, H5P_DEFAULT);
    if (object < 0)
        consider_lost(search, name, link);
    else if (lam_h5.Iget_type(object) == H5I_DATASET)
        consider_dataset(search, object, name);
    else if (lam_h5.Iget_type(object) == H5I_GROUP)
        search_group(search, object);
    lam_hdf5_drop(object);
    search->path[length] = '\0';
    return search->count > MAX_OBJECTS;
}

static void search_group(struct search *search, hid_t group)
{
    search->is_incomplete |= search->depth == MAX_DEPTH;
    if (search->depth == MAX_DEPTH || !record(search, group, 0))
        return;
    char signal[256];
    lam_hdf5_text(group, "signal", signal, sizeof signal);
    const char *outer_signal = search->signal;
    search->signal = signal;
    search->depth++;
    const herr_t result = lam_h5.Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_link, search);
    search->is_incomplete |= result != 0;
    search->depth--;
    search->signal = outer_signal;
}

static const struct object *sole_best(const struct search *search)
{
    const struct object *best = NULL;
    int merit = 0;
    for (int64_t i = 0; i < search->count; i++) {
        const struct object *object = &search->objects[i];
        if (object->merit >= merit)
            best = object->merit > merit ? object : NULL;
        merit = (int)lam_max(merit, object->merit);
    }
    return best;
}

static lam_status search_from(hid_t file, const char *start, lam_hdf5_visitor *see, void *user,
                              lam_hdf5_choice *choice, lam_error *err)
{
    *choice = (lam_hdf5_choice){0};
    struct search search = {choice, see, user};
    for (size_t length = lam_format(search.path, sizeof search.path, "%s", start);
         length > 0 && search.path[length - 1] == '/';)
        search.path[--length] = '\0';
    const hid_t group = lam_h5.Oopen(file, start, H5P_DEFAULT);
    search_group(&search, group);
    lam_hdf5_drop(group);

    const struct object *best = search.is_incomplete ? NULL : sole_best(&search);
    choice->misses_best = search.lost_merit && (best ? best->merit < search.lost_merit : !choice->candidates);
    if (best && !choice->misses_best) {
        lam_format(choice->path, sizeof choice->path, "%s", best->path);
        choice->is_main = best->merit >= (IS_MAIN | IS_VOLUME);
    }
    for (int64_t i = 0; i < search.count; i++)
        free(search.objects[i].path);
    free(search.objects);
    return search.is_out_of_memory ? lam_fail_memory(err, "a list of datasets") : LAM_OK;
}

lam_status lam_hdf5_choose(hid_t file, const char *start, lam_hdf5_choice *choice, lam_error *err)
{
    return search_from(file, start, NULL, NULL, choice, err);
}

lam_status lam_hdf5_visit(hid_t file, const char *start, lam_hdf5_visitor *see, void *user, lam_error *err)
{
    return search_from(file, start, see, user, &(lam_hdf5_choice){0}, err);
}
