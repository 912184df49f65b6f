/* A header and then records, little-endian, each with a checksum that covers the key. Records are only ever
 * appended, and only for data that is already on the disk, so any prefix of a journal is true. */
#include "io/journal.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/grow.h"
#include "io/file.h"

#define MAGIC "lamella journal"

enum {
    FORMAT_VERSION = 1,
    BATCH = 256, /* records in one read or write */
};

struct header {
    char magic[16];
    uint64_t format_version;
    char program_version[32]; /* another version may compute other bytes */
    lam_journal_key key;
    uint64_t checksum;
};

struct record {
    lam_box box;
    uint64_t checksum;
};

struct lam_journal {
    int fd;
    lam_ranks *relay; /* in place of the file */
    const char *name;
    uint64_t seed; /* the header's checksum */
    int64_t records;
    lam_flusher *flush;
    void *user;
    pthread_t thread;
    bool is_running;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    bool is_stopping;
    int flush_error;
    lam_box_list marked;
};

static struct header header_for(const lam_journal_key *key)
{
    struct header header = {MAGIC, FORMAT_VERSION, LAM_VERSION, *key};
    header.checksum = lam_hash(0, &header, offsetof(struct header, checksum));
    return header;
}

static int64_t record_offset(int64_t index)
{
    return (int64_t)(sizeof(struct header) + index * sizeof(struct record));
}

/* Grows `into` by `box`, if the two make a box that is longer along `axis`. */
static bool join(lam_box *into, lam_box box, int axis)
{
    const lam_box aligned = lam_box_with(box, axis, into->lo[axis], into->hi[axis]);
    if (memcmp(&aligned, into, sizeof aligned) != 0 || box.lo[axis] > into->hi[axis] ||
        box.lo[axis] < into->lo[axis])
        return false;
    into->hi[axis] = lam_max(into->hi[axis], box.hi[axis]);
    return true;
}

static int compare_for_joining(const void *first, const void *second, void *last_axis)
{
    const lam_box *a = first, *b = second;
    for (int step = 1; step <= 3; step++) {
        const int axis = (*(int *)last_axis + step) % 3;
        if (a->lo[axis] != b->lo[axis])
            return a->lo[axis] < b->lo[axis] ? -1 : 1;
        if (a->hi[axis] != b->hi[axis])
            return a->hi[axis] < b->hi[axis] ? -1 : 1;
    }
    return 0;
}

/* Keeps the journal short, and searches of it quick, however small the marked boxes are. */
static void compact(lam_box_list *list)
{
    for (int axis = LAM_Z; axis >= LAM_X && list->count > 1; axis--) {
        qsort_r(list->boxes, list->count, sizeof *list->boxes, compare_for_joining, &axis);
        int64_t kept = 1;
        for (int64_t i = 1; i < list->count; i++)
            if (!join(&list->boxes[kept - 1], list->boxes[i], axis))
                list->boxes[kept++] = list->boxes[i];
        list->count = kept;
    }
}

static bool append(lam_box_list *list, lam_box box)
{
    lam_box *boxes = lam_grow(list->boxes, list->count, sizeof *boxes);
    if (!boxes)
        return false;
    list->boxes = boxes;
    list->boxes[list->count++] = box;
    return true;
}

static const lam_box *box_holding(const lam_box_list *list, int64_t x, int64_t y, int64_t z)
{
    for (const lam_box *box = list->boxes; box && box < list->boxes + list->count; box++)
        if (box->lo[LAM_Z] <= z && z < box->hi[LAM_Z] && box->lo[LAM_Y] <= y && y < box->hi[LAM_Y] &&
            box->lo[LAM_X] <= x && x < box->hi[LAM_X])
            return box;
    return NULL;
}

/* Crosses a row from box to box. The same boxes cover the next rows and planes until the first of them ends.
 */
int64_t lam_box_list_planes_covered(const lam_box_list *list, lam_box box)
{
    for (int64_t z = box.lo[LAM_Z], next_z; z < box.hi[LAM_Z]; z = next_z) {
        next_z = box.hi[LAM_Z];
        for (int64_t y = box.lo[LAM_Y], next_y; y < box.hi[LAM_Y]; y = next_y) {
            next_y = box.hi[LAM_Y];
            for (int64_t x = box.lo[LAM_X]; x < box.hi[LAM_X];) {
                const lam_box *cover = box_holding(list, x, y, z);
                if (!cover)
                    return z - box.lo[LAM_Z];
                x = cover->hi[LAM_X];
                next_y = lam_min(next_y, cover->hi[LAM_Y]);
                next_z = lam_min(next_z, cover->hi[LAM_Z]);
            }
        }
    }
    return lam_box_extent(box, LAM_Z);
}

lam_box lam_box_list_largest_in(const lam_box_list *list, lam_box box)
{
    lam_box largest = {0};
    for (int64_t i = 0; i < list->count; i++) {
        const lam_box part = lam_box_intersect(list->boxes[i], box);
        if (lam_box_voxels(part) > lam_box_voxels(largest))
            largest = part;
    }
    return largest;
}

static const char damaged[] = "the journal is damaged";

static const char *check_header(int fd, const struct header *wanted)
{
    struct header found;
    const int64_t bytes = lam_read_fully(fd, 0, sizeof found, &found);
    if (bytes == 0)
        return "there is no journal of an interrupted run";
    if (bytes != sizeof found || memcmp(found.magic, MAGIC, sizeof found.magic) != 0)
        return damaged;
    if (found.format_version == FORMAT_VERSION &&
        found.checksum != lam_hash(0, &found, offsetof(struct header, checksum)))
        return damaged;
    if (memcmp(&found, wanted, offsetof(struct header, key)) != 0)
        return "the journal is from another version of lamella";
    if (found.key.input != wanted->key.input)
        return "the input changed";
    if (found.key.recipe != wanted->key.recipe)
        return "the options changed";
    return found.key.volume != wanted->key.volume ? "the output's size, type or voxel size changed" : NULL;
}

static bool is_sound(const struct record *record, uint64_t seed, const int64_t size[3])
{
    const lam_box *box = &record->box;
    for (int axis = 0; axis < 3; axis++)
        if (box->lo[axis] < 0 || box->lo[axis] >= box->hi[axis] || box->hi[axis] > size[axis])
            return false;
    return record->checksum == lam_hash(seed, box, sizeof *box);
}

/* A last record that was cut short is ignored, and later written over. */
static const char *read_records(int fd, uint64_t seed, const int64_t size[3], lam_box_list *held)
{
    struct record records[BATCH];
    for (int64_t count = BATCH; count == BATCH;) {
        const int64_t bytes = lam_read_fully(fd, record_offset(held->count), sizeof records, records);
        if (bytes < 0)
            return "the journal cannot be read";
        count = bytes / (int64_t)sizeof *records;
        for (int64_t i = 0; i < count; i++) {
            if (!is_sound(&records[i], seed, size))
                return damaged;
            if (!append(held, records[i].box))
                return "the journal does not fit in memory";
        }
    }
    return held->count ? NULL : "the interrupted run had saved nothing yet";
}

const char *lam_journal_load(int fd, const lam_journal_key *key, const int64_t size[3], lam_box_list *held)
{
    const struct header header = header_for(key);
    *held = (lam_box_list){0};
    const char *reason = check_header(fd, &header);
    if (!reason)
        reason = read_records(fd, header.checksum, size, held);
    if (reason)
        held->count = 0;
    compact(held);
    return reason;
}

/* A journal that cannot grow costs a later run some work, and is no reason to fail this one. */
static void write_records(lam_journal *journal, const lam_box_list *list)
{
    for (int64_t start = 0; start < list->count; start += BATCH) {
        struct record records[BATCH];
        const int64_t count = lam_min(BATCH, list->count - start), offset = record_offset(journal->records);
        for (int64_t i = 0; i < count; i++) {
            const lam_box *box = &list->boxes[start + i];
            records[i] = (struct record){*box, lam_hash(journal->seed, box, sizeof *box)};
        }
        const int64_t bytes = count * (int64_t)sizeof *records;
        if (lam_check_file_limit(offset + bytes, journal->name, NULL) ||
            lam_write_fully(journal->fd, offset, bytes, records))
            return;
        journal->records += count;
    }
}

/* Under the lock, which it drops meanwhile. */
static void checkpoint(lam_journal *journal)
{
    if (!journal->marked.count || journal->flush_error)
        return;
    lam_box_list list = journal->marked;
    journal->marked = (lam_box_list){0};
    pthread_mutex_unlock(&journal->lock);
    const int code = journal->flush(journal->user);
    compact(&list);
    if (!code && journal->relay) {
        lam_ranks_post(journal->relay, LAM_NEWS_JOURNAL, list.boxes, list.count * (int64_t)sizeof(lam_box),
                       NULL);
    } else if (!code) {
        write_records(journal, &list);
        fdatasync(journal->fd);
    }
    free(list.boxes);
    pthread_mutex_lock(&journal->lock);
    journal->flush_error = code;
}

static void *keep_checkpoints(void *argument)
{
    lam_journal *journal = argument;
    pthread_mutex_lock(&journal->lock);
    while (!journal->is_stopping) {
        struct timespec due;
        clock_gettime(CLOCK_MONOTONIC, &due);
        due.tv_sec++;
        if (pthread_cond_timedwait(&journal->wake, &journal->lock, &due) == ETIMEDOUT)
            checkpoint(journal);
    }
    pthread_mutex_unlock(&journal->lock);
    return NULL;
}

/* The old records must be gone from the disk before the data that they describe is. */
static lam_status write_header(int fd, const char *name, const struct header *header, bool had_contents,
                               lam_error *err)
{
    if (had_contents && (ftruncate(fd, 0) || (fdatasync(fd) && errno != EINVAL)))
        return lam_fail_system(err, errno, name, "write its journal");
    LAM_TRY(lam_check_file_limit(sizeof *header, name, err));
    const int code = lam_write_fully(fd, 0, sizeof *header, header);
    return code ? lam_fail_system(err, code, name, "write its journal") : LAM_OK;
}

static lam_status start_checkpoints(const lam_journal *model, lam_journal **out, lam_error *err)
{
    lam_journal *journal = *out = malloc(sizeof *journal);
    if (!journal)
        return lam_fail_memory(err, "the journal");
    *journal = *model;
    pthread_mutex_init(&journal->lock, NULL);
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&journal->wake, &steady);
    pthread_condattr_destroy(&steady);

    const int code = pthread_create(&journal->thread, NULL, keep_checkpoints, journal);
    journal->is_running = code == 0;
    if (journal->is_running)
        return LAM_OK;
    lam_journal_close(journal, false);
    *out = NULL;
    return lam_fail(err, LAM_ERR_MEMORY, "cannot start a thread: %s; lower --threads", strerror(code));
}

lam_status lam_journal_start(int fd, const char *name, const lam_journal_key *key, bool is_fresh,
                             lam_flusher *flush, void *user, lam_journal **out, lam_error *err)
{
    const struct header header = header_for(key);
    const int64_t bytes = lseek(fd, 0, SEEK_END);
    *out = NULL;
    if (is_fresh)
        LAM_TRY(write_header(fd, name, &header, bytes != 0, err));
    const int64_t records = is_fresh ? 0 : (bytes - record_offset(0)) / (int64_t)sizeof(struct record);
    return start_checkpoints(&(lam_journal){fd, NULL, name, header.checksum, records, flush, user}, out, err);
}

lam_status lam_journal_start_relay(lam_ranks *ranks, const char *name, lam_flusher *flush, void *user,
                                   lam_journal **out, lam_error *err)
{
    return start_checkpoints(&(lam_journal){-1, ranks, name, .flush = flush, .user = user}, out, err);
}

static void mark_relayed(void *journal, const void *boxes, int64_t bytes)
{
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(lam_box); i++)
        lam_journal_mark(journal, ((const lam_box *)boxes)[i], NULL);
}

void lam_journal_listen(lam_journal *journal, lam_ranks *ranks)
{
    lam_ranks_listen(ranks, LAM_NEWS_JOURNAL, mark_relayed, journal);
}

lam_status lam_journal_mark(lam_journal *journal, lam_box box, lam_error *err)
{
    pthread_mutex_lock(&journal->lock);
    const bool is_noted = append(&journal->marked, box);
    const int code = journal->flush_error;
    pthread_mutex_unlock(&journal->lock);
    if (code)
        return lam_fail_system(err, code, journal->name, "write");
    return is_noted ? LAM_OK : lam_fail_memory(err, "the journal");
}

lam_status lam_journal_stop(lam_journal *journal, lam_error *err)
{
    pthread_mutex_lock(&journal->lock);
    journal->is_stopping = true;
    pthread_cond_signal(&journal->wake);
    pthread_mutex_unlock(&journal->lock);
    if (journal->is_running)
        pthread_join(journal->thread, NULL);
    journal->is_running = false;
    return journal->flush_error ? lam_fail_system(err, journal->flush_error, journal->name, "write") : LAM_OK;
}

bool lam_journal_close(lam_journal *journal, bool keep)
{
    if (!journal)
        return false;
    lam_journal_stop(journal, NULL);
    pthread_mutex_lock(&journal->lock);
    if (keep)
        checkpoint(journal);
    pthread_mutex_unlock(&journal->lock);

    const bool has_progress = keep && journal->records > 0 && !journal->flush_error;
    pthread_cond_destroy(&journal->wake);
    pthread_mutex_destroy(&journal->lock);
    free(journal->marked.boxes);
    free(journal);
    return has_progress;
}
