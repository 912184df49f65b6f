/* The simulator must object to a bad launch. Each case spoils a good one, in a process of its own. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/direct/descriptor.h"
#include "nvsim/nvsim.h"
#include "support/rig.h"

static void launch_once(void)
{
    lam_error err;
    const lam_backend *direct;
    assert_ok(lam_backend_find("direct", &direct, &err));
    test_rig *rig = rig_open(direct, 0);
    const lam_span in = rig_random_words(rig, 100, NULL), out = rig_take(rig, LAM_MEMORY_DEVICE, in.bytes);
    assert_ok(enqueue_mix(rig->queue, out, in, in, 1, &err));
    rig_finish(rig);
    rig_close(rig);
}

/* With no `words`, the launch must pass. */
static void assert_verdict(const char *chip, void (*method)(uint32_t *, uint32_t *), void (*qmd)(uint32_t *),
                           const char *words)
{
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        nvsim.chip = chip;
        nvsim.tamper_method = method;
        nvsim.tamper_qmd = qmd;
        launch_once();
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    char said[1024] = "";
    assert_true(read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != (words ? NVSIM_VIOLATION : 0) ||
        (words && !strstr(said, words)))
        fail_msg("status %#x: %s", status, said);
}

static void amperes_trigger(uint32_t *method, uint32_t *value)
{
    if (*method == 0x2bc) {
        *method = 0x2c0;
        *value = 9;
    }
}

static void amperes_descriptor(uint32_t *words)
{
    const lam_descriptor launch = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    uint32_t all[LAM_DESCRIPTOR_BYTES / 4];
    lam_descriptor_encode(&lam_descriptor_3_0, &launch, all);
    memcpy(words, all, 256);
}

static void amperes_carve_out(uint32_t *words)
{
    words[569 / 32] = (words[569 / 32] & ~(0x7fU << 569 % 32)) | 0x1aU << 569 % 32;
}

static void amperes_launch_is_rejected_on_turing(void **state)
{
    (void)state;
    assert_verdict("turing", NULL, NULL, NULL);
    assert_verdict("turing", amperes_trigger, NULL, "method 0x2c0 is not legal for compute class 0xc5c0");
    assert_verdict("turing", NULL, amperes_descriptor, "QMD version 3.0 is not that of class 0xc5c0");
    assert_verdict("turing", NULL, amperes_carve_out, "no carve-out of 100 KiB");
}

static void stray_target(uint32_t *method, uint32_t *value)
{
    *value ^= *method == 0x408 ? 0x10000 : 0;
}

static void no_wait_for_idle(uint32_t *method, uint32_t *value)
{
    *value &= *method == 0x6c ? ~(1U << 20) : ~0U;
}

static void stray_program(uint32_t *words)
{
    words[1248 / 32] ^= 0x10000;
}

static void stray_bit(uint32_t *words)
{
    words[2] |= 1;
}

static void addresses_order_and_bits_are_checked(void **state)
{
    (void)state;
    assert_verdict("hopper", stray_target, NULL, "a copy's target");
    assert_verdict("hopper", no_wait_for_idle, NULL, "could overtake");
    assert_verdict("hopper", NULL, stray_program, "a program");
    assert_verdict("hopper", NULL, stray_bit, "QMD bit 64 is set");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amperes_launch_is_rejected_on_turing),
        cmocka_unit_test(addresses_order_and_bits_are_checked),
    };
    return setenv("LAMELLA_DIRECT_UNTESTED", "1", 1) || cmocka_run_group_tests(tests, NULL, NULL);
}
