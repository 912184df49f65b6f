/* Measures the file ceiling: the quickest parallel read of a file, and three ways to write and flush a
 * new one of its size beside it: pwrite(), a mapping, and a mapping with huge pages.
 *
 *     file_ceiling FILE */
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "common.h"
#include "core/team.h"
#include "io/huge.h"

#define CHUNK (INT64_C(2) << 20)

typedef struct mover {
    int file;
    int64_t bytes;
    bool writes, is_huge;
    lam_huge *map;
    char *buffers;
} mover;

static void check(bool is_ok, const char *what)
{
    if (!is_ok) {
        perror(what);
        exit(1);
    }
}

static lam_status move_chunk(void *context, int64_t index, int lane, lam_error *err)
{
    (void)err;
    const mover *m = context;
    const int64_t offset = index * CHUNK, bytes = lam_min(CHUNK, m->bytes - offset);
    char *buffer = m->buffers + lane * CHUNK;
    if (m->is_huge)
        lam_huge_claim(m->map, offset, bytes);
    if (m->map)
        memcpy(m->map->data + offset, buffer, bytes);
    else
        check((m->writes ? pwrite(m->file, buffer, bytes, offset) : pread(m->file, buffer, bytes, offset)) ==
                  bytes,
              "moving a chunk");
    return LAM_OK;
}

static double time_chunks(mover *m, int threads)
{
    lam_error err;
    lam_team *team;
    MUST(lam_team_create(threads, &team, &err));
    const double start = lam_host_seconds();
    MUST(lam_team_run(team, lam_div_up(m->bytes, CHUNK), move_chunk, m, &err));
    const double seconds = lam_host_seconds() - start;
    lam_team_destroy(team);
    return seconds;
}

static double time_write(mover m, const char *path, int threads, bool is_mapped)
{
    const double start = lam_host_seconds();
    m.writes = true;
    m.file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    check(m.file >= 0 && unlink(path) == 0 && ftruncate(m.file, m.bytes) == 0, path);
    if (is_mapped)
        m.map = lam_huge_map(m.file, m.bytes);
    check(m.map || !is_mapped, path);
    time_chunks(&m, threads);
    check(fsync(m.file) == 0, path);
    const double seconds = lam_host_seconds() - start;
    lam_huge_unmap(m.map);
    close(m.file);
    return seconds;
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: file_ceiling FILE"};
    MUST(argc == 2 ? LAM_OK : LAM_ERR_USAGE);
    const int threads = lam_host_threads();
    mover m = {.file = open(argv[1], O_RDONLY), .buffers = must_allocate(threads * CHUNK)};
    check(m.file >= 0, argv[1]);
    m.bytes = lseek(m.file, 0, SEEK_END);
    const double read = fmin(time_chunks(&m, threads), time_chunks(&m, threads));

    char path[4096];
    lam_format(path, sizeof path, "%s.ceiling", argv[1]);
    const double plain = time_write(m, path, 1, false),
                 mapped = time_write(m, path, (int)lam_min(threads, 8), true);
    m.is_huge = true;
    const double huge = time_write(m, path, threads, true);
    printf("{\"read\": %.4f, \"pwrite\": %.4f, \"mmap\": %.4f, \"huge\": %.4f}\n", read, plain, mapped, huge);
    free(m.buffers);
    return 0;
}
