"""Scans of ellipsoids, worked out analytically in float64. Nothing here is shared with the library.

Lengths are in any one unit, with the origin at the volume's centre. A geometry is ASTRA's twelve numbers for
each view: the source (or the rays' direction), the detector's middle, and the steps to the next column
and row.
"""

import numpy as np

# Value, centre and half-axes for a body of radius 1, and a turn about z in degrees. It has a hand.
BODY = [
    (1.0, (0.0, 0.0, 0.0), (0.85, 0.7, 0.8), 20),
    (0.5, (0.4, 0.1, 0.2), (0.22, 0.18, 0.25), 0),
    (-0.6, (-0.2, -0.3, -0.2), (0.25, 0.18, 0.3), -35),
    (0.8, (-0.3, 0.3, 0.1), (0.14, 0.14, 0.2), 0),
]


def body(radius, height=None, value=1.0):
    """BODY with this radius, and this half-height if that differs."""
    scale = np.array([radius, radius, radius if height is None else height])
    return [(value * v, scale * centre, scale * axes, turn) for v, centre, axes, turn in BODY]


def ball(centre, radius, value=1.0):
    return [(value, np.array(centre, float), np.full(3, float(radius)), 0)]


def to_unit_ball(axes, turn):
    c, s = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    return np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) / np.asarray(axes)[:, None]


def orbit(angles, *, source_origin=0.0, source_detector=0.0, pixel=1.0, shift=(0.0, 0.0)):
    """A turn about z. The origin lands `shift` columns and rows from the middle. No distances: parallel."""
    t = np.radians(np.asarray(angles, float))
    zero = np.zeros_like(t)
    back = np.stack([np.sin(t), -np.cos(t), zero], 1)
    u = pixel * np.stack([np.cos(t), np.sin(t), zero], 1)
    v = pixel * np.stack([zero, zero, zero + 1], 1)
    centre = (source_origin - source_detector) * back - shift[0] * u - shift[1] * v
    return np.hstack([back * (source_origin or 1.0), centre, u, v])


def project(ellipsoids, vectors, columns, rows, *, cone=False, rays=1):
    """Line integrals as (view, row, column): the mean of `rays` squared rays through each pixel."""
    within = (np.arange(rays) + 0.5) / rays - 0.5
    c = (np.arange(columns)[:, None] - (columns - 1) / 2 + within).ravel()
    r = (np.arange(rows)[:, None] - (rows - 1) / 2 + within).ravel()
    result = np.zeros((len(vectors), len(r), len(c)))
    for image, (source, centre, u, v) in zip(result, np.reshape(vectors, (-1, 4, 3)), strict=True):
        points = centre + c[None, :, None] * u + r[:, None, None] * v
        ray = points - source if cone else source
        ray = ray / np.linalg.norm(ray, axis=-1, keepdims=True)
        for value, middle, axes, turn in ellipsoids:
            matrix = to_unit_ball(axes, turn).T
            p, d = (points - middle) @ matrix, ray @ matrix
            dd, pd, pp = (d * d).sum(-1), (p * d).sum(-1), (p * p).sum(-1)
            image += value * 2 * np.sqrt(np.maximum(pd * pd - dd * (pp - 1), 0)) / dd
    return result.reshape(-1, rows, rays, columns, rays).mean((2, 4)).astype(np.float32)


def grid(size, voxel=1.0):
    """The voxels' positions as (z, y, x, 3), for a size given as x, y, z."""
    z, y, x = np.meshgrid(*[(np.arange(n) - (n - 1) / 2) * voxel for n in size[::-1]], indexing="ij")
    return np.stack([x, y, z], -1)


def voxels(ellipsoids, size, voxel=1.0, *, samples=1):
    """The mean of `samples` cubed points in each voxel."""
    points = grid([n * samples for n in size], voxel / samples)
    fine = np.zeros(points.shape[:3])
    for value, middle, axes, turn in ellipsoids:
        fine += value * ((((points - middle) @ to_unit_ball(axes, turn).T) ** 2).sum(-1) <= 1)
    return fine.reshape(size[2], samples, size[1], samples, size[0], samples).mean((1, 3, 5))


def flat_regions(truth, margin=2):
    """Pairs of a value other than 0 and the voxels that have it all round them, to this distance."""
    from scipy import ndimage

    width = 2 * margin + 1
    is_flat = ndimage.maximum_filter(truth, width) == ndimage.minimum_filter(truth, width)
    return [(value, is_flat & (truth == value)) for value in np.unique(truth[is_flat]) if value != 0]


def centroid(volume, voxel=1.0):
    """The centre of mass as x, y, z."""
    return np.tensordot(volume, grid(volume.shape[::-1], voxel), 3) / volume.sum()


def relative(result, truth):
    return np.linalg.norm(result - truth) / np.linalg.norm(truth)
