#include "ranks/hub.h"

#include <math.h>

#include "core/box.h"

/* A launcher that has asked the ranks to stop kills them a second later, and has usually lost one already. */
#define PATIENCE_WHEN_CANCELLED 0.7

typedef struct member {
    double heard_at;
    char host[64];
    bool has_ended, is_lost;
} member;

struct lam_hub {
    int size;
    double patience;
    lam_sender *send;
    void *user;

    lam_letter *minutes; /* of the meeting under way: its topic, and what has been brought */
    int present, ended;
    int64_t next_number;
    bool has_failed, has_lost;
    member members[];
};

lam_hub *lam_hub_create(int size, double patience, lam_sender *send, void *user)
{
    lam_hub *hub = calloc(1, sizeof *hub + size * sizeof *hub->members);
    if (hub)
        *hub = (lam_hub){size, patience, send, user};
    return hub;
}

void lam_hub_destroy(lam_hub *hub)
{
    if (hub)
        lam_letter_drop(hub->minutes);
    free(hub);
}

void lam_error_from_silence(lam_error *err, int rank, const char *host, double seconds)
{
    if (*host)
        lam_error_set(err, LAM_ERR_DEVICE,
                      "rank %d on %s has not answered for %g s; check that machine, or raise --timeout", rank,
                      host, seconds);
    else
        lam_error_set(
            err, LAM_ERR_DEVICE,
            "rank %d has not come to the job in %g s; give all ranks the same one, or raise --timeout", rank,
            seconds);
}

/* These two take the reference. */
static lam_status tell(const lam_hub *hub, int rank, lam_letter *letter, lam_error *err)
{
    const lam_status status = hub->send(hub->user, rank, letter, err);
    lam_letter_drop(letter);
    return status;
}

static lam_status tell_all(const lam_hub *hub, lam_letter *letter, lam_error *err)
{
    lam_status status = LAM_OK;
    for (int rank = hub->size - 1; rank >= 0 && !status; rank--)
        if (!hub->members[rank].is_lost)
            status = hub->send(hub->user, rank, letter, err);
    lam_letter_drop(letter);
    return status;
}

/* `rank` is 0 for a failure that needs no name put to it. */
static lam_status abandon(lam_hub *hub, int rank, lam_status status, const char *message, lam_error *err)
{
    if (hub->has_failed)
        return LAM_OK;
    hub->has_failed = true;
    if (status == LAM_ERR_CANCELLED)
        hub->patience = fmin(hub->patience, PATIENCE_WHEN_CANCELLED);

    char body[sizeof err->message + 96] = "";
    const size_t name = lam_format(body, sizeof err->message, "%s", message) + 1;
    if (rank)
        lam_format(body + name, sizeof body - name, "rank %d on %s", rank, hub->members[rank].host);
    lam_letter *letter = lam_letter_create(LAM_LETTER_ABANDON, status, body, sizeof body);
    if (letter)
        letter->offset = (int64_t)name;
    return tell_all(hub, letter, err);
}

static lam_status fail_out_of_step(lam_hub *hub, lam_error *err)
{
    return abandon(hub, 0, LAM_ERR_INTERNAL,
                   "the ranks have come to different plans; give them the same build and the same input",
                   err);
}

static lam_status meet(lam_hub *hub, const lam_letter *letter, lam_error *err)
{
    lam_letter *before = hub->minutes;
    if (hub->has_failed || hub->ended || (before && before->number != letter->number))
        return fail_out_of_step(hub, err);

    const int64_t end = letter->offset + letter->bytes;
    if (!before || before->bytes < end) {
        hub->minutes = lam_letter_create(LAM_LETTER_MET, letter->number, NULL, end);
        if (hub->minutes && before)
            memcpy(hub->minutes->body, before->body, before->bytes);
        lam_letter_drop(before);
    }
    lam_letter *minutes = hub->minutes;
    if (!minutes)
        return lam_fail_memory(err, "a message to the ranks");
    for (int64_t i = 0; i < letter->bytes; i++)
        minutes->body[letter->offset + i] = (char)(minutes->body[letter->offset + i] | letter->body[i]);

    if (++hub->present < hub->size)
        return LAM_OK;
    hub->minutes = NULL;
    hub->present = 0;
    hub->next_number = 0;
    return tell_all(hub, minutes, err);
}

static lam_status see_off(lam_hub *hub, int rank, lam_error *err)
{
    hub->members[rank].has_ended = true;
    if (hub->minutes)
        LAM_TRY(fail_out_of_step(hub, err));
    if (++hub->ended < hub->size - 1)
        return LAM_OK;
    return tell(hub, 0, lam_letter_create(LAM_LETTER_DESERTED, 0, NULL, 0), err);
}

lam_status lam_hub_read(lam_hub *hub, int from, lam_letter *letter, double now, lam_error *err)
{
    member *sender = &hub->members[from];
    sender->heard_at = now;
    if (sender->is_lost)
        return LAM_OK;
    switch (letter->kind) {
    case LAM_LETTER_BEAT:
        lam_format(sender->host, sizeof sender->host, "%s", letter->body);
        return LAM_OK;
    case LAM_LETTER_MEET:
        return meet(hub, letter, err);
    case LAM_LETTER_TAKE:
        return tell(hub, from, lam_letter_create(LAM_LETTER_TAKEN, hub->next_number++, NULL, 0), err);
    case LAM_LETTER_POST:
        return hub->send(hub->user, 0, letter, err);
    case LAM_LETTER_FAIL:
        return abandon(hub, from, (lam_status)letter->number, letter->body, err);
    case LAM_LETTER_END:
        return see_off(hub, from, err);
    case LAM_LETTER_VERDICT:
        letter->kind = LAM_LETTER_FAREWELL;
        letter->offset = hub->has_lost;
        return tell_all(hub, lam_letter_hold(letter), err);
    default:
        return fail_out_of_step(hub, err);
    }
}

lam_status lam_hub_beat(lam_hub *hub, double now, lam_error *err)
{
    for (int rank = 1; rank < hub->size; rank++) {
        member *m = &hub->members[rank];
        if (m->has_ended || now - m->heard_at <= hub->patience)
            continue;
        lam_error silence;
        lam_error_from_silence(&silence, rank, m->host, hub->patience);
        LAM_TRY(abandon(hub, 0, silence.status, silence.message, err));
        m->is_lost = hub->has_lost = true;
        LAM_TRY(see_off(hub, rank, err));
    }
    const char *host = hub->members[0].host;
    return tell_all(hub, lam_letter_create(LAM_LETTER_BEAT, 0, host, (int64_t)strlen(host)), err);
}
