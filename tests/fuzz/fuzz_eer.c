/* EER: our walk over the directories, and the decoding of events. */
#include "input.h"
#include "io/eer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    lam_file file = input_file(data, bytes);
    const lam_movie_params params = {.eer_group = (int64_t)(bytes % 3), .eer_upsampling = 1 << bytes / 3 % 3};
    lam_movie movie = {0};
    lam_error err;
    if (!lam_eer_open(&file, &params, &movie, &err))
        input_read_corners(movie.frames, &err);
    lam_source_close(movie.frames);
    lam_file_close(&file);
    return 0;
}
