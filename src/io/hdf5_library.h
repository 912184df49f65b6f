/* The HDF5 library, loaded when the first HDF5 file turns up: with all that it depends on, linking it would
 * make every start several times slower. H5Fopen() is called as lam_h5.Fopen(), and so on. */
#ifndef LAM_IO_HDF5_LIBRARY_H
#define LAM_IO_HDF5_LIBRARY_H

#include <hdf5.h>

#include "io/file.h"

/* clang-format off */
#define LAM_HDF5_FUNCTIONS(X)                                                                                \
    X(open) X(Eget_auto2) X(Eset_auto2) X(Ewalk2) X(Idec_ref) X(Iget_type) X(Zfilter_avail)                  \
    X(Acreate2) X(Aexists) X(Aget_space) X(Aget_type) X(Aiterate2) X(Aopen) X(Aread) X(Awrite)               \
    X(Dcreate2) X(Dget_chunk_storage_size) X(Dget_create_plist) X(Dget_offset) X(Dget_space)                 \
    X(Dget_storage_size) X(Dget_type) X(Dread) X(Dread_chunk) X(Dwrite_chunk)                                \
    X(Fclose) X(Fcreate) X(Fget_name) X(Fopen) X(Gcreate2) X(Gget_info) X(Gget_objinfo)                      \
    X(Ldelete) X(Lexists) X(Lget_info) X(Lget_val) X(Literate) X(Oopen)                                      \
    X(Pcreate) X(Pget_chunk) X(Pget_chunk_opts) X(Pget_external_count) X(Pget_filter2) X(Pget_layout)        \
    X(Pget_nfilters) X(Pget_virtual_count) X(Pget_virtual_dsetname) X(Pget_virtual_filename)                 \
    X(Pset_alignment) X(Pset_alloc_time) X(Pset_chunk) X(Pset_deflate) X(Pset_fill_time)                     \
    X(Pset_obj_track_times) X(Pset_shuffle) X(Dget_access_plist) X(Pget_efile_prefix) X(Pget_external)       \
    X(Pget_virtual_srcspace) X(Pget_virtual_vspace) X(Sget_select_bounds) X(Sget_select_npoints)             \
    X(Sget_select_type) X(Tequal) X(Sget_regular_hyperslab) X(Dget_chunk_info_by_coord)                      \
    X(Screate_simple) X(Sget_simple_extent_dims) X(Sget_simple_extent_npoints) X(Sselect_hyperslab)          \
    X(Tcopy) X(Tget_class) X(Tget_ebias) X(Tget_native_type) X(Tget_order) X(Tget_precision) X(Tget_sign)    \
    X(Tget_size) X(Tis_variable_str) X(Tset_ebias) X(Tset_fields) X(Tset_size) X(free_memory)

/* The variables behind H5T_C_S1 and the like. */
#define LAM_HDF5_CONSTANTS(X)                                                                                \
    X(T_C_S1) X(T_IEEE_F32LE) X(T_IEEE_F64LE) X(T_STD_I8LE) X(T_STD_U8LE) X(T_STD_I16LE) X(T_STD_U16LE)      \
    X(P_CLS_DATASET_CREATE_ID) X(P_CLS_FILE_ACCESS_ID) X(P_CLS_GROUP_CREATE_ID)
/* clang-format on */

#define LAM_HDF5_DECLARE_FUNCTION(name) __typeof__(H5##name) *name;
#define LAM_HDF5_DECLARE_CONSTANT(name) const hid_t *name;

extern struct lam_hdf5_library {
    LAM_HDF5_FUNCTIONS(LAM_HDF5_DECLARE_FUNCTION)
    LAM_HDF5_CONSTANTS(LAM_HDF5_DECLARE_CONSTANT)
} lam_h5;

/* Flags such as H5F_ACC_RDWR hide these two calls. */
#undef H5CHECK
#undef H5OPEN
#define H5CHECK
#define H5OPEN

/* `name` is the file that needs it. */
lam_status lam_hdf5_load(const char *name, lam_error *err);

/* Every call into the library, and to the functions below, stands between these two. They let one thread in,
 * and keep the library from printing. */
void lam_hdf5_enter(void);
void lam_hdf5_leave(void);

/* Closes anything; ignores the negative result of a failed call. */
void lam_hdf5_drop(hid_t id);

/* Reports the failure of the call just made, in the library's words: "NAME: cannot ACTION (WHY); CURE". */
lam_status lam_hdf5_fail(lam_error *err, const char *name, const char *action);

#endif
