/* Lengths and angles as files state them. */
#ifndef LAM_IO_UNITS_H
#define LAM_IO_UNITS_H

#include <stddef.h>

/* The length of a unit in angstroms, from any usual spelling of `length` bytes; 0 for "pixel" and the like.
 */
double lam_unit_angstrom(const char *unit, size_t length);

#define LAM_RADIAN_DEG 57.295779513082320877

/* The degrees in the unit that `text` names among other words; 0 if it names none, or several. */
double lam_unit_degrees(const char *text);

/* The shortest decimal within `tolerance` times `value` of it: 10.52 from a float's 10.520000457. */
double lam_shortest_decimal(double value, double tolerance);

/* `angstrom` if it can be a voxel's size, else 0. */
double lam_plausible_voxel(double angstrom);

#endif
