"""Writes electron-event movies, bit by bit from the format's description."""

import struct

import numpy as np

CODES = {65000: (8, 2, 2), 65001: (7, 2, 2), 65002: (7, 1, 1)}


def encode(pixels, places, total, compression):
    """`places` has each electron's x and y within its pixel, in quarters."""
    run_bits, x_bits, y_bits = CODES[compression]
    skip, fields, at = 2**run_bits - 1, [], 0
    for pixel, (x, y) in zip([*pixels, total], [*places, (0, 0)], strict=True):
        skips, run = divmod(int(pixel) - at, skip)
        fields += [(skip, run_bits + (4 if compression == 65000 else 0))] * skips + [(run, run_bits)]
        fields += [((int(v) - 2 >> 2 - bits) % 2**bits, bits) for v, bits in ((x, x_bits), (y, y_bits))]
        at = int(pixel) + 1
    bits = [value >> i & 1 for value, count in fields for i in range(count)]
    return np.packbits(bits, bitorder="little").tobytes()


def write(path, frames, size, compression=65001, pixel_angstrom=None):
    """`frames` holds pairs of rising pixel indices and places."""
    out = bytearray(b"II*\0\0\0\0\0")
    link = 4
    for pixels, places in frames:
        stream = encode(pixels, places, size[0] * size[1], compression)
        tags = {256: size[0], 257: size[1], 258: 1, 259: compression, 262: 1, 273: len(out), 278: size[1]}
        entries = {tag: (3 if tag in (258, 259, 262) else 4, 1, value) for tag, value in tags.items()}
        entries[279] = (4, 1, len(stream))
        out += stream + bytes(len(stream) % 2)
        if pixel_angstrom and link == 4:
            item = f'<item name="sensorPixelSize.width" unit="m">{pixel_angstrom}e-10</item>'
            xml = f"<metadata>{item}</metadata>"
            entries[65001] = (7, len(xml), len(out))
            out += xml.encode() + bytes(len(xml) % 2)
        if compression == 65002:
            entries |= {65007 + i: (3, 1, bits) for i, bits in enumerate(CODES[compression])}
        struct.pack_into("<I", out, link, len(out))
        out += struct.pack("<H", len(entries))
        out += b"".join(struct.pack("<HHII", tag, *entries[tag]) for tag in sorted(entries))
        link = len(out)
        out += bytes(4)
    path.write_bytes(out)


def random_frames(count, size, density, seed=0):
    rng = np.random.default_rng(seed)
    hits = [np.flatnonzero(rng.random(size[0] * size[1]) < density) for _ in range(count)]
    return [(pixels, rng.integers(0, 4, (len(pixels), 2))) for pixels in hits]


def render(frames, size, upsampling=1):
    image = np.zeros((size[1] * upsampling, size[0] * upsampling), int)
    for pixels, places in frames:
        y, x = np.divmod(pixels, size[0])
        image[(4 * y + places[:, 1]) * upsampling // 4, (4 * x + places[:, 0]) * upsampling // 4] += 1
    return image
