/* For tests of sources and sinks: a working folder of their own, and volumes to put in it. */
#ifndef LAM_TESTS_FILES_H
#define LAM_TESTS_FILES_H

#include "io/sink.h"
#include "io/source.h"
#include "support/check.h"

/* Runs a test in a new, empty working folder: under $TMPDIR, or on tmpfs, which is written another way. */
#define folder_test(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)
#define tmpfs_test(test)                                               \
    {                                                                  \
#test "_on_tmpfs", test, enter_new_tmpfs_folder, remove_folder \
    }
int enter_new_folder(void **state);
int enter_new_tmpfs_folder(void **state);
int remove_folder(void **state);

/* The names in a folder, hidden ones too, sorted, with spaces between. Valid until the next call. */
const char *listing_of(const char *folder);

void save_bytes(const char *path, const void *data, size_t bytes);
void *load_bytes(const char *path, size_t *bytes); /* release with free() */
void assert_file_holds(const char *path, const char *text);
void assert_files_equal(const char *first, const char *second); /* or two folders, with all in them */

/* Collects notices in `text`, a line each. */
typedef struct notebook {
    char text[4096];
} notebook;
lam_notices notices_into(notebook *book);

/* A volume with finite random voxels. Release `voxels` with free(). */
typedef struct specimen {
    lam_volume volume;
    char *voxels;
} specimen;
specimen specimen_create(int64_t x, int64_t y, int64_t z, lam_dtype dtype, uint64_t seed);

/* Writes `box` of the specimen and marks it done. */
void write_box(lam_sink *sink, const specimen *from, lam_box box);

/* Cuts the volume at random and writes the pieces from several threads, adopting those that are held. Returns
 * how many voxels were adopted. */
int64_t write_in_pieces(lam_sink *sink, const specimen *from, uint64_t seed);

/* Creates, fills and commits. `params` may be NULL. */
void save_specimen(const char *path, const specimen *from, const lam_sink_params *params, uint64_t seed);

/* Reads the whole and random boxes from several threads, and compares. */
void assert_source_holds(lam_source *source, const specimen *wanted);
void assert_path_holds(const char *path, const specimen *wanted);

#endif
