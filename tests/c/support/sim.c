/* The simulated device: what tests call. */
#include <assert.h>
#include <stdlib.h>

#include "support/sim_parts.h"

void sim_report(lam_sim *sim, const char *format, ...)
{
    if (sim->problem[0])
        return;
    va_list args;
    va_start(args, format);
    lam_vformat(sim->problem, sizeof sim->problem, format, args);
    va_end(args);
    lam_append(sim->problem, sizeof sim->problem, " (seed %llu)", (unsigned long long)sim->config.seed);
}

void *sim_resize(void *memory, size_t bytes)
{
    memory = realloc(memory, bytes);
    if (!memory)
        abort();
    return memory;
}

lam_sim *sim_create(sim_config config)
{
    assert(config.devices >= 0 && config.devices <= LAM_MAX_DEVICES);
    config.devices = config.devices ? config.devices : 1;
    config.memory_bytes = config.memory_bytes ? config.memory_bytes : 256 << 20;
    lam_sim *sim = sim_resize(NULL, sizeof *sim);
    *sim = (lam_sim){.backend = sim_table, .config = config, .random = config.seed};
    sim->backend.has_no_driver = !config.is_gpu;
    pthread_mutex_init(&sim->lock, NULL);
    return sim;
}

void sim_destroy(lam_sim *sim)
{
    if (sim)
        pthread_mutex_destroy(&sim->lock);
    free(sim);
}

const lam_backend *sim_backend(const lam_sim *sim)
{
    return &sim->backend;
}

#define RETURN_LOCKED(sim, value)             \
    pthread_mutex_lock(&(sim)->lock);         \
    const __typeof__(value) result = (value); \
    pthread_mutex_unlock(&(sim)->lock);       \
    return result

const char *sim_problem(lam_sim *sim)
{
    RETURN_LOCKED(sim, sim->problem[0] ? sim->problem : NULL);
}

int64_t sim_live_objects(lam_sim *sim)
{
    RETURN_LOCKED(sim, sim->live_objects);
}

int64_t sim_peak_bytes(lam_sim *sim, lam_memory memory)
{
    RETURN_LOCKED(sim, sim->peak_bytes[memory]);
}

int64_t sim_bus_bytes(lam_sim *sim)
{
    RETURN_LOCKED(sim, sim->bus_bytes);
}

int64_t sim_calls(lam_sim *sim, sim_call kind)
{
    RETURN_LOCKED(sim, sim->calls[kind]);
}

bool sim_has_struck(lam_sim *sim)
{
    RETURN_LOCKED(sim, sim->has_struck);
}

const char *sim_call_name(sim_call kind)
{
    static const char *const names[SIM_CALL_KINDS] = {"open", "free_bytes", "allocate", "create", "copy",
                                                      "fill", "launch",     "record",   "await",  "wait"};
    return names[kind];
}

void sim_inject(lam_sim *sim, sim_call kind, int64_t nth, sim_fault fault)
{
    pthread_mutex_lock(&sim->lock);
    sim->fault_kind = kind;
    sim->fault_call = sim->calls[kind] + nth;
    sim->fault = fault;
    sim->has_struck = false;
    pthread_mutex_unlock(&sim->lock);
}
