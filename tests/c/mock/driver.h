/* A stand-in for libcuda.so.1, and for cuFFT. Work is done at once; kernels are noted and not run. */
#ifndef LAM_TESTS_MOCK_DRIVER_H
#define LAM_TESTS_MOCK_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

/* Kernels see mapped memory this far from the host's address, as they may. */
#define MOCK_MAPPED_SHIFT (1ULL << 56)

extern struct mock_cuda {
    /* How it behaves. */
    int version, init_result;
    int cards, chips[4]; /* such as 90 */
    int failing_call;    /* this call, counted from 1, gives `failure` */
    int failure;
    bool is_hung, cannot_map;
    size_t fft_work_bytes;
    struct {
        size_t start, bytes, unbacked_bytes; /* the last at its end */
        int card;
        void *context;
    } foreign; /* the one allocation that it knows by address */

    /* What it saw. */
    int calls, objects, contexts, frees;
    int retained_card;
    int depth;               /* of the stack of current contexts */
    const char *failed_name; /* of the call that it failed */
    const char *fault;       /* the first call that a real driver would have refused */
    struct {
        unsigned blocks, threads, shared_bytes;
        unsigned char params[16];
        unsigned long long spans[4], texture;
        float unit[4];
    } launch;
    struct {
        size_t size[3];
        bool is_linear, is_normalised, wraps, has_border;
        float texels[64];
    } texture;
    struct {
        int length, batch, runs;
        unsigned long long data, work;
    } fft;
} mock_cuda;

#endif
