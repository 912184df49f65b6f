"""Tilt series of Gaussian beads, in closed form. Points are (x, y, z) in pixels from the centre."""

import mrcfile
import numpy as np

ANGLES = np.arange(-60.0, 61, 6)

# Arms of one, two and three beads along x, y and z: no rotation turns it into its mirror image.
CHIRAL = np.array(
    [(0, 0, 0), (12, 0, 0), (0, 10, 0), (0, 20, 0), (0, 0, 9), (0, 0, 18), (0, 0, 27)]
) + np.array([-7.3, -9.6, -14.2])


def centred(n):
    return np.arange(n) - (n - 1) / 2


def rotation(degrees):
    """Takes a raw image whose axis lies this far counter-clockwise from y to one whose axis lies along y."""
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[c, s], [-s, c]])


def seen(points, angle):
    """Where the points land in the aligned image, and their depths."""
    x, y, z = np.transpose(points)
    c, s = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    return np.stack([x * c + z * s, y], 1), z * c - x * s


def draw(places, shape, sigma):
    """Line integrals through beads whose density is 1 in the middle."""
    across, down = (
        np.exp(-((centred(n) - at[:, None]) ** 2) / (2 * sigma**2))
        for n, at in zip(shape[::-1], places.T, strict=True)
    )
    return np.sqrt(2 * np.pi) * sigma * down.T @ across


def series(points, shape, sigma, angles=ANGLES, axis=0, shifts=None):
    """The axis crosses image i at shifts[i] from its centre."""
    shifts = np.zeros((len(angles), 2)) if shifts is None else shifts
    images = [
        draw(seen(points, angle)[0] @ rotation(axis) + shift, shape, sigma)
        for angle, shift in zip(angles, shifts, strict=True)
    ]
    return np.array(images, np.float32)


def phase(kx, ky, u, v, azimuth=0, shift=0, kilovolts=300, cs=2.7, amplitude=0.07):
    wavelength = 12.2643247 / np.sqrt(kilovolts * 1e3 * (1 + 0.978466e-3 * kilovolts))
    defocus = (u + v) / 2 + (u - v) / 2 * np.cos(2 * (np.arctan2(ky, kx) - np.radians(azimuth)))
    kk = kx**2 + ky**2
    aberration = 0.5e7 * cs * wavelength**3 * kk**2
    return np.pi * (wavelength * defocus * kk - aberration) + shift + np.arcsin(amplitude)


def defocused(points, shape, sigma, angle, axis, pixel, focus, hand, response=np.sin):
    """An image in which each bead has the defocus of its own depth. `focus` is u, v, azimuth, phase shift."""
    ky, kx = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    places, depths = seen(points, angle)
    spectrum = 0
    for place, depth in zip(places @ rotation(axis), hand * pixel * depths, strict=True):
        chi = phase(kx / pixel, ky / pixel, focus[0] + depth, focus[1] + depth, *focus[2:])
        spectrum += np.fft.rfft2(draw(place[None], shape, sigma)) * response(chi)
    return np.fft.irfft2(spectrum, shape).astype(np.float32)


def save(path, stack, pixel):
    with mrcfile.new(path, np.asarray(stack, np.float32), overwrite=True) as file:
        file.voxel_size = pixel


def write_xf(path, axis, shifts):
    matrix = rotation(axis)
    np.savetxt(path, [[*matrix.ravel(), *-matrix @ shift] for shift in shifts], "%12.7f")


def write_aln(path, shape, angles, axis, shifts, first=1, darks=(), dark_sec=None, renumbers=False):
    lines = ["# AreTomo Alignment / Priims bprmMn ", f"# RawSize = {shape[1]} {shape[0]} {len(angles)}"]
    for i in darks:
        sec = i + first if dark_sec is None else dark_sec
        lines.append(f"# DarkFrame = {np.argsort(np.argsort(angles))[i]:5} {sec:4} {angles[i]:8.2f}")
    lines.append(
        "# SEC     ROT         GMAG       TX          TY      SMEAN     SFIT    SCALE     BASE     TILT"
    )
    for row, i in enumerate(i for i in np.argsort(angles) if i not in darks):
        sec, (x, y) = (row if renumbers else i) + first, shifts[i]
        lines.append(f"{sec:5} {axis:9.4f} 1.00000 {x:9.3f} {y:9.3f} 1.00 1.00 1.00 0.00 {angles[i]:8.2f}")
    path.write_text("\n".join(lines) + "\n")


def write_mdoc(path, angles, order, dose):
    """`order` says how many were taken before each section."""
    text = "PixelSpacing = 5\n\n[T = Tilt axis angle = 0.0, binning = 1]\n"
    for z, (angle, before) in enumerate(zip(angles, order, strict=True)):
        day, minute = ("31-Dec-23  23", 50 + before) if before < 10 else ("01-Jan-24  00", before)
        text += (
            f"\n[ZValue = {z}]\nTiltAngle = {angle}\nExposureDose = {dose}\nDateTime = {day}:{minute}:07\n"
        )
    path.write_text(text, newline="\r\n")


def find(volume, point, radius=3):
    """The centroid of the bead near a point, in voxels from the centre."""
    z, y, x = np.meshgrid(*map(centred, volume.shape), indexing="ij", sparse=True)
    near = volume * ((x - point[0]) ** 2 + (y - point[1]) ** 2 + (z - point[2]) ** 2 <= radius**2)
    weights = np.maximum(near - near.max() / 2, 0) ** 2
    return np.array([(weights * axis).sum() / weights.sum() for axis in (x, y, z)])
