#include "io/units.h"

#include <math.h>
#include <string.h>

#include "core/box.h"
#include "core/text.h"
#include "io/text_file.h"

/* In lower case. ImageJ escapes what is not ASCII; others write UTF-8 or Latin-1. */
static const struct {
    double angstrom;
    const char *spellings;
} units[] = {
    {1e-5, " fm femtometer femtometre "},
    {1e-2, " pm picometer picometre "},
    {1, " a ang angstrom angstroem \xc3\x85 \xc3\xa5 \xe2\x84\xab \xc5 \\u00c5 \\u212b "
        "\xc3\x85ngstr\xc3\xb6m \xc3\xa5ngstr\xc3\xb6m "},
    {1e1, " nm nanometer nanometre "},
    {1e4, " um micron micrometer micrometre \xc2\xb5m \xce\xbcm \xb5m \\u00b5m \\u03bcm &#181;m "},
    {1e7, " mm millimeter millimetre "},
    {1e8, " cm centimeter centimetre "},
    {2.54e8, " in inch inche "},
    {1e9, " dm decimeter decimetre "},
    {3.048e9, " ft foot "},
    {9.144e9, " yd yard "},
    {1e10, " m meter metre "},
    {1e12, " hm hectometer hectometre "},
    {1e13, " km kilometer kilometre "},
    {1.609344e13, " mile "},
};

double lam_unit_angstrom(const char *unit, size_t length)
{
    char word[32] = " ";
    if (length > 2 && (unit[length - 1] == 's' || unit[length - 1] == 'S'))
        length--;
    if (length + 3 > sizeof word || memchr(unit, ' ', length))
        return 0;
    for (size_t i = 0; i < length; i++)
        word[i + 1] = (char)(unit[i] >= 'A' && unit[i] <= 'Z' ? unit[i] - 'A' + 'a' : unit[i]);
    word[length + 1] = ' ';
    for (int i = 0; i < LAM_COUNT(units); i++)
        if (strstr(units[i].spellings, word))
            return units[i].angstrom;
    return 0;
}

double lam_unit_degrees(const char *text)
{
    const bool has_degrees = lam_text_has_word(text, "deg degs degree degrees");
    const bool has_radians = lam_text_has_word(text, "rad rads radian radians");
    const bool has_milliradians = lam_text_has_word(text, "mrad milliradian milliradians");
    if (has_degrees + has_radians + has_milliradians != 1)
        return 0;
    return has_degrees ? 1 : has_radians ? LAM_RADIAN_DEG : LAM_RADIAN_DEG / 1000;
}

double lam_shortest_decimal(double value, double tolerance)
{
    for (int digits = 1; digits < 17; digits++) {
        char text[32];
        const char *end;
        lam_format(text, sizeof text, "%.*g", digits, value);
        const double rounded = lam_strtod(text, &end);
        if (fabs(rounded - value) <= tolerance * fabs(value))
            return rounded;
    }
    return value;
}

double lam_plausible_voxel(double angstrom)
{
    return angstrom >= 1e-6 && angstrom <= 1e15 ? angstrom : 0;
}
