#include "stream/fleet.h"

#include <stdlib.h>
#include <string.h>

#include "core/box.h"

static void note_kind(lam_fleet *fleet, const lam_device_info *device)
{
    for (const lam_device_info *kind = fleet->kinds; kind < fleet->kinds + fleet->kind_count; kind++)
        if (strcmp(kind->backend, device->backend) == 0 && strcmp(kind->name, device->name) == 0 &&
            kind->processors == device->processors)
            return;
    fleet->kinds[fleet->kind_count++] = *device;
}

/* All members' devices lie in one block, which is the first's, with room for `most` of each. */
static lam_status gather_devices(lam_fleet *fleet, lam_ranks *ranks, const lam_member *own, int64_t most,
                                 lam_error *err)
{
    fleet->kinds = calloc(most * fleet->size, sizeof *fleet->kinds);
    if (!fleet->kinds)
        return lam_fail_memory(err, "the ranks");
    memcpy(fleet->kinds, own->devices, own->workers * sizeof *own->devices);
    lam_device_info *all;
    LAM_TRY(lam_ranks_gather(ranks, fleet->kinds, most * (int64_t)sizeof *all, (void **)&all, err));
    for (int rank = 0; rank < fleet->size; rank++) {
        lam_member *member = &fleet->members[rank];
        member->devices = all + rank * most;
        for (int i = 0; i < member->workers; i++) {
            member->devices[i].backend = member->backend;
            note_kind(fleet, &member->devices[i]);
        }
    }
    return LAM_OK;
}

lam_status lam_fleet_muster(lam_fleet *fleet, lam_ranks *ranks, const lam_member *own, lam_error *err)
{
    LAM_TRY(lam_ranks_gather(ranks, own, sizeof *own, (void **)&fleet->members, err));
    fleet->size = lam_ranks_size(ranks);
    fleet->own = lam_ranks_own(ranks);
    int64_t most = own->workers;
    for (int rank = 0; rank < fleet->size; rank++) {
        lam_member *member = &fleet->members[rank];
        member->devices = NULL;
        most = lam_max(most, member->workers);
        fleet->workers += member->workers;
        fleet->spans_hosts |= strcmp(member->node.host, own->node.host) != 0;
        fleet->threads += member->threads;
        fleet->workers_before += rank < fleet->own ? member->workers : 0;
    }
    return gather_devices(fleet, ranks, own, most, err);
}

void lam_fleet_release(lam_fleet *fleet)
{
    if (fleet->members)
        free(fleet->members->devices);
    free(fleet->members);
    free(fleet->kinds);
}

int lam_fleet_sharers(const lam_fleet *fleet, const lam_device_info *device)
{
    int count = 0;
    for (int rank = 0; fleet && rank < fleet->size; rank++) {
        const lam_member *other = &fleet->members[rank], *own = &fleet->members[fleet->own];
        const bool is_near = device->is_gpu ? other->node.gpu_group == own->node.gpu_group
                                            : strcmp(other->node.host, own->node.host) == 0;
        for (int i = 0; is_near && other != own && i < other->workers; i++)
            count += other->devices[i].is_gpu == device->is_gpu && other->devices[i].index == device->index;
    }
    return count;
}
