/* A library that only depends on HDF5. lamella loads HDF5 at run time, where auditwheel cannot see it. This
 * shows it, and leads dlsym() to the wheel's copy under whatever name that was given. */
typedef int lam_empty_unit;
