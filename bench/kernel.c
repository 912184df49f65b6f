/* Times one operation with its input and output on the device.
 *
 *     kernel BACKEND X,Y,Z STRIDE OPERATION [OPTION=VALUE]... */
#include <inttypes.h>

#include "api/job.h"
#include "march.h"

static lam_op *prepare(int count, char **words, const lam_volume *in)
{
    lam_error err;
    const lam_op_class *const *type = lam_ops;
    while (*type && strcmp((*type)->name, words[0]) != 0)
        type++;
    lam_op *op = *type ? lam_op_create(*type) : NULL;
    must(op ? LAM_OK : LAM_ERR_USAGE, &(lam_error){.message = "no such operation"});
    for (int i = 1; i < count; i++) {
        char *value = strchr(words[i], '=');
        if (value)
            *value++ = '\0';
        MUST(lam_options_set(op->type->options, op, words[0], words[i], value, &err));
    }
    MUST(lam_op_prepare(op, in, &err));
    if (op->type->measure) /* the options must leave nothing to measure */
        MUST(op->type->measure(op, NULL, &err));
    return op;
}

int main(int argc, char **argv)
{
    lam_error err = {.message = "usage: kernel BACKEND X,Y,Z STRIDE OPERATION [OPTION=VALUE]..."};
    MUST(argc >= 5 ? LAM_OK : LAM_ERR_USAGE);
    lam_volume in = {.dtype = LAM_F32};
    parse_size(argv[2], in.size);
    const lam_op *op = prepare(argc - 4, argv + 4, &in);
    const timing t = time_op(argv[1], op, strtoll(argv[3], NULL, 10));
    printf("{\"seconds\": %.6f, \"checksum\": \"%016" PRIx64 "\"}\n", t.seconds, t.checksum);
    return 0;
}
