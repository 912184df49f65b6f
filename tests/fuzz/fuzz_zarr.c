/* A store's metadata, a shard's index and a Blosc chunk's offsets. The input is a group's document, an
 * array's and its first file, with a zero byte between them. */
#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "input.h"
#include "io/tree.h"
#include "io/zarr/image.h"

enum {
    MAX_CHUNK_BYTES = 1 << 24 /* a sound store may ask for more, which is slow but no fault */
};

static void save(int folder, const char *path, const uint8_t *from, const uint8_t *end)
{
    const int fd = lam_tree_create(folder, path);
    if (fd < 0 || lam_write_fully(fd, 0, end - from, from) || close(fd))
        abort();
}

static const uint8_t *after_zero(const uint8_t *from, const uint8_t *end)
{
    const uint8_t *zero = memchr(from, 0, end - from);
    return zero ? zero + 1 : end;
}

static void read_store(const char *path)
{
    lam_zarr_image image;
    lam_source *source = NULL;
    lam_error err = {0};
    lam_status status = lam_zarr_image_find(path, &(lam_notices){0}, &image, &err);
    if (!status && image.array.chunk_bytes <= MAX_CHUNK_BYTES)
        status = lam_source_open(path, NULL, &source, &err);
    if (source)
        status = input_read_corners(source, &err);
    assert(!status || (status == err.status && status != LAM_ERR_INTERNAL && strstr(err.message, path)));
    lam_source_close(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const uint8_t *end = data + bytes, *array = after_zero(data, end), *file = after_zero(array, end);
    char path[] = "/dev/shm/lamella-fuzz-XXXXXX";
    if (memmem(data, array - data, "..", 2) || !mkdtemp(path)) /* a level's path must not lead out */
        return 0;
    const int folder = open(path, O_RDONLY | O_DIRECTORY);
    save(folder, "zarr.json", data, array);
    save(folder, memmem(array, file - array, "node_type", 9) ? "0/zarr.json" : "0/.zarray", array, file);
    save(folder, "0/0.0.0", file, end);
    save(folder, "0/c/0/0/0", file, end);
    close(folder);
    read_store(path);
    lam_tree_remove(AT_FDCWD, path);
    return 0;
}
