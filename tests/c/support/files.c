#include "support/files.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/team.h"
#include "io/chunks.h"

enum {
    THREADS = 4,
    RANDOM_BOXES = 8, /* one cut along each set of axes */
};

static int enter_folder_under(const char *parent, void **state)
{
    static char path[PATH_MAX];
    lam_format(path, sizeof path, "%s/lamella-test-XXXXXX", parent);
    *state = path;
    return !mkdtemp(path) || chdir(path);
}

int enter_new_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    return enter_folder_under(parent && *parent ? parent : "/tmp", state);
}

int enter_new_tmpfs_folder(void **state)
{
    return access("/dev/shm", W_OK) ? enter_new_folder(state) : enter_folder_under("/dev/shm", state);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int remove_folder(void **state)
{
    return chdir("/") || nftw(*state, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

const char *listing_of(const char *folder)
{
    static char text[4096];
    struct dirent **entries;
    const int count = scandir(folder, &entries, NULL, alphasort);
    assert_true(count >= 0);
    text[0] = '\0';
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            lam_append(text, sizeof text, "%s%s", text[0] ? " " : "", name);
        free(entries[i]);
    }
    free(entries);
    return text;
}

void save_bytes(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

void *load_bytes(const char *path, size_t *bytes)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    char *data = calloc(status.st_size + 1, 1);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    *bytes = fread(data, 1, status.st_size, file);
    fclose(file);
    return data;
}

void assert_file_holds(const char *path, const char *text)
{
    size_t bytes;
    char *data = load_bytes(path, &bytes);
    assert_string_equal(data, text);
    free(data);
}

void assert_files_equal(const char *first, const char *second) // NOLINT(misc-no-recursion)
{
    struct stat status;
    if (stat(first, &status) == 0 && S_ISDIR(status.st_mode)) {
        char names[4096], paths[2][256], *rest = NULL;
        lam_format(names, sizeof names, "%s", listing_of(first));
        assert_string_equal(names, listing_of(second));
        for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
            lam_format(paths[0], sizeof paths[0], "%s/%s", first, name);
            lam_format(paths[1], sizeof paths[1], "%s/%s", second, name);
            assert_files_equal(paths[0], paths[1]);
        }
        return;
    }
    size_t first_bytes, second_bytes;
    char *a = load_bytes(first, &first_bytes), *b = load_bytes(second, &second_bytes);
    if (first_bytes != second_bytes || memcmp(a, b, first_bytes) != 0)
        fail_msg("%s and %s differ", first, second);
    free(a);
    free(b);
}

static void note(void *user, const char *text)
{
    notebook *book = user;
    lam_append(book->text, sizeof book->text, "%s\n", text);
}

lam_notices notices_into(notebook *book)
{
    book->text[0] = '\0';
    return (lam_notices){note, book};
}

specimen specimen_create(int64_t x, int64_t y, int64_t z, lam_dtype dtype, uint64_t seed)
{
    const int64_t unit = lam_dtype_bytes(dtype);
    specimen made = {{{x, y, z}, dtype}, malloc(x * y * z * unit)};
    /* A float with the top bit of its exponent clear is finite. */
    const uint64_t mask = dtype == LAM_F32 ? 0xbfffffff : dtype == LAM_F16 ? 0xbfff : 0xffff;
    for (int64_t i = 0; i < x * y * z; i++) {
        const uint64_t bits = random_bits(&seed) & mask;
        memcpy(made.voxels + i * unit, &bits, unit);
    }
    return made;
}

static char *cut_out(const specimen *from, lam_box box)
{
    const int64_t unit = lam_dtype_bytes(from->volume.dtype), *size = from->volume.size;
    const int64_t row_bytes = lam_box_extent(box, LAM_X) * unit;
    char *voxels = malloc(lam_box_voxels(box) * unit + 1), *to = voxels;
    for (int64_t z = box.lo[LAM_Z]; z < box.hi[LAM_Z]; z++)
        for (int64_t y = box.lo[LAM_Y]; y < box.hi[LAM_Y]; y++, to += row_bytes)
            memcpy(to, from->voxels + ((z * size[LAM_Y] + y) * size[LAM_X] + box.lo[LAM_X]) * unit,
                   row_bytes);
    return voxels;
}

static lam_status put_box(lam_sink *sink, const specimen *from, lam_box box, lam_error *err)
{
    char *voxels = cut_out(from, box);
    const lam_status status = lam_sink_write(sink, box, voxels, err);
    free(voxels);
    return status ? status : lam_sink_mark_done(sink, box, err);
}

void write_box(lam_sink *sink, const specimen *from, lam_box box)
{
    lam_error err;
    assert_ok(put_box(sink, from, box, &err));
}

static void run_tasks(int64_t count, lam_task *task, void *context)
{
    lam_error err;
    lam_team *team;
    assert_ok(lam_team_create(THREADS, &team, &err));
    assert_ok(lam_team_run(team, count, task, context, &err));
    lam_team_destroy(team);
}

struct writing {
    lam_sink *sink;
    const specimen *from;
    lam_cells pieces;
    _Atomic int64_t adopted;
};

static lam_status write_piece(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    struct writing *job = context;
    const int64_t shuffled = (index * 1000003 + 7) % job->pieces.count;
    const lam_box box =
        lam_box_intersect(lam_cells_get(&job->pieces, shuffled), lam_box_of(job->from->volume.size));
    const int64_t z = box.lo[LAM_Z] + lam_sink_planes_held(job->sink, box);
    const lam_box held = lam_box_with(box, LAM_Z, box.lo[LAM_Z], z);
    job->adopted += lam_box_voxels(held);
    LAM_TRY(lam_sink_adopt(job->sink, held, err));
    return put_box(job->sink, job->from, lam_box_with(box, LAM_Z, z, box.hi[LAM_Z]), err);
}

int64_t write_in_pieces(lam_sink *sink, const specimen *from, uint64_t seed)
{
    int64_t shape[3];
    for (int axis = 0; axis < 3; axis++) {
        const int64_t length = lam_div_up(from->volume.size[axis], random_between(&seed, 1, 4));
        shape[axis] = lam_round_up(length, axis == LAM_Z ? 1 : sink->grain[axis]);
    }
    struct writing job = {sink, from, lam_cells_touching(lam_box_of(from->volume.size), shape)};
    run_tasks(job.pieces.count, write_piece, &job);
    return job.adopted;
}

void save_specimen(const char *path, const specimen *from, const lam_sink_params *params, uint64_t seed)
{
    lam_error err;
    lam_sink *sink;
    assert_ok(lam_sink_create(path, &from->volume, params, &sink, &err));
    write_in_pieces(sink, from, seed);
    assert_ok(lam_sink_commit(sink, &err));
    assert_false(lam_sink_close(sink, true));
}

struct reading {
    lam_source *source;
    const specimen *wanted;
};

static lam_status compare_box(void *context, int64_t index, int lane, lam_error *err)
{
    (void)lane;
    const struct reading *job = context;
    lam_box box = lam_box_of(job->wanted->volume.size);
    uint64_t seed = index;
    for (int axis = 0; axis < 3; axis++) {
        if (index >> axis & 1) {
            box.lo[axis] = random_between(&seed, 0, box.hi[axis] - 1);
            box.hi[axis] = random_between(&seed, box.lo[axis] + 1, box.hi[axis]);
        }
    }
    const int64_t bytes = lam_box_voxels(box) * lam_dtype_bytes(job->wanted->volume.dtype);
    char *wanted = cut_out(job->wanted, box), *got = malloc(bytes);
    lam_status status = lam_source_read(job->source, box, got, err);
    if (!status && memcmp(got, wanted, bytes) != 0)
        status = lam_fail(err, LAM_ERR_DATA, "%s: box %d differs", job->source->name, (int)index);
    free(wanted);
    free(got);
    return status;
}

void assert_source_holds(lam_source *source, const specimen *wanted)
{
    assert_memory_equal(source->volume.size, wanted->volume.size, sizeof wanted->volume.size);
    assert_int_equal(source->volume.dtype, wanted->volume.dtype);
    run_tasks(RANDOM_BOXES, compare_box, &(struct reading){source, wanted});
}

void assert_path_holds(const char *path, const specimen *wanted)
{
    lam_error err;
    lam_source *source;
    assert_ok(lam_source_open(path, NULL, &source, &err));
    assert_source_holds(source, wanted);
    assert_ok(lam_source_check_unchanged(source, &err));
    lam_source_close(source);
}
