#include "io/stamp.h"

lam_status lam_check_same_contents(const struct stat *before, const struct stat *now, const char *name,
                                   lam_error *err)
{
    if (before->st_size == now->st_size && before->st_mtim.tv_sec == now->st_mtim.tv_sec &&
        before->st_mtim.tv_nsec == now->st_mtim.tv_nsec)
        return LAM_OK;
    return lam_fail_changed(err, name);
}

lam_status lam_check_path_unchanged(const struct stat *before, const char *path, lam_error *err)
{
    struct stat now;
    if (stat(path, &now) || !lam_is_same_file(before, &now))
        now = (struct stat){.st_size = -1};
    return lam_check_same_contents(before, &now, path, err);
}

/* FNV-1a, with its offset basis folded in so that a chain can start from 0. */
uint64_t lam_hash(uint64_t hash, const void *data, size_t bytes)
{
    hash ^= 0xcbf29ce484222325U;
    for (size_t i = 0; i < bytes; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it cannot see into integers */
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash;
}

/* The device's number is left out: it may differ after the restart that interrupted a run. */
uint64_t lam_hash_file(uint64_t hash, const struct stat *status)
{
    const int64_t facts[] = {(int64_t)status->st_ino, status->st_size,        status->st_mtim.tv_sec,
                             status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return lam_hash(hash, facts, sizeof facts);
}
