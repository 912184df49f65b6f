"""EER files as volumes. tests/c/test_movie.c has the upsampling, and test_frames.py their use as movies."""

import struct

import cryo_eer as eer
import numpy as np
import pytest

SIZE = (48, 37)


@pytest.mark.parametrize("compression", eer.CODES)
@pytest.mark.parametrize("density", [0, 0.003, 0.1, 1])
def test_frames_are_summed_in_groups(lamella, compression, density):
    frames = eer.random_frames(5 if density == 1 else 83, SIZE, density)
    group = max(1, len(frames) // 40)
    eer.write(lamella.folder / "in.eer", frames, SIZE, compression, pixel_angstrom=0.93)
    lamella("convert", "in.eer", "out.npy")
    expected = [eer.render(frames[i : i + group], SIZE) for i in range(0, len(frames) - group + 1, group)]
    assert np.array_equal(np.load(lamella.folder / "out.npy"), expected)
    assert lamella.json("info", "in.eer")["voxel_size"][:2] == [0.93, 0.93]


def test_damage_is_named(lamella):
    path = lamella.folder / "in.eer"
    eer.write(path, eer.random_frames(3, SIZE, 0.1), SIZE)
    sound = path.read_bytes()
    path.write_bytes(sound[:-150])
    assert "in.eer: truncated" in lamella.fails("convert", path, "out.npy")
    path.write_bytes(sound[:20] + bytes(40) + sound[60:])
    assert "frame 1 do not end on its last pixel" in lamella.fails("convert", path, "out.npy")


def test_an_absurd_size_is_refused(lamella):
    path = lamella.folder / "in.eer"
    eer.write(path, eer.random_frames(1, SIZE, 0.1), SIZE)
    data = path.read_bytes()
    for tag, side in zip((256, 257), SIZE, strict=True):
        data = data.replace(struct.pack("<HHII", tag, 4, 1, side), struct.pack("<HHII", tag, 4, 1, 2**32 - 1))
    path.write_bytes(data)
    assert "in.eer: the TIFF file is damaged" in lamella.fails("info", path)
