/* The records in a cubin's .nv.info sections, which say how to launch each function. */
#ifndef LAM_GPU_NVIDIA_ATTRIBUTES_H
#define LAM_GPU_NVIDIA_ATTRIBUTES_H

#include "gpu/nvidia/cubin.h"
#include "gpu/nvidia/object.h"

/* Reads a function's own section. The caller frees function->params, also after a failure. */
lam_status lam_attributes_of_function(const lam_object *object, const lam_section *section,
                                      lam_cubin_function *function, lam_error *err);

/* Reads the section that all share. `by_symbol` has the function of each symbol, or NULL. */
lam_status lam_attributes_of_module(const lam_object *object, const lam_section *section,
                                    lam_cubin_function *const *by_symbol, lam_error *err);

/* Whether .nv.compat ties the code to one chip. */
bool lam_attributes_are_specific(const lam_section *section);

#endif
