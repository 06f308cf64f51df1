"""Reading and writing video."""

from fractions import Fraction

import numpy as np
import pytest

from perceptops._io.video import Frame, open_video, video_writer
from videos import av, frame_of, write_video

STREAMABLE = {"options": {"movflags": "faststart"}}
KINDS = {
    "a.mp4": STREAMABLE,
    "a.mkv": {},
    "a.avi": {"codec": "mpeg4"},
    "a.webm": {"codec": "vp8"},
    "sound.mov": {**STREAMABLE, "sound_seconds": 4},
    "sound.mkv": {"sound_seconds": 4},
}


def read(path):
    with open_video(path) as video:
        return list(video.frames()), video.fault


def numbers_of(frames):
    return [round(frame.pixels[-12:-4, -12:-4].mean() / 4) for frame in frames]


@pytest.mark.parametrize("name", [*KINDS, "a.ts", "a.flv"])
def test_a_whole_video_gives_every_frame_with_its_time(tmp_path, name):
    frames, fault = read(write_video(tmp_path / name, **KINDS.get(name, {})))
    assert (numbers_of(frames), fault) == (list(range(50)), "")
    np.testing.assert_allclose(np.diff([frame.time for frame in frames]), 0.04, atol=1e-3)
    assert 0 <= frames[0].time < 0.2


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("share", [0.5, 0.8])
def test_a_cut_video_gives_its_good_frames_and_says_where_it_ends(tmp_path, name, share):
    path = write_video(tmp_path / name, **KINDS[name])
    whole = {frame.time: frame.pixels for frame in read(path)[0]}
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    frames, fault = read(path)
    assert 10 < len(frames) < 50
    assert all((frame.pixels == whole[frame.time]).all() for frame in frames)
    assert f"it ends with frame {len(frames) - 1}, at {frames[-1].time:.2f} s" in fault


def test_a_bare_stream_has_no_times(tmp_path):
    frames, fault = read(write_video(tmp_path / "a.h264", 5))
    assert ([frame.time for frame in frames], fault) == ([None] * 5, "")


@pytest.mark.parametrize(
    ("turn", "shown"),
    [
        ((-90,), lambda x: np.rot90(x, -1)),  # A phone that is held upright.
        ((90,), np.rot90),
        ((180,), lambda x: np.rot90(x, 2)),
        ((0, True), np.fliplr),
        ((90, True), lambda x: np.fliplr(np.rot90(x))),
    ],
)
def test_frames_are_turned_as_a_player_shows_them(tmp_path, turn, shown):
    (stored,), _ = read(write_video(tmp_path / "plain.mp4", 1))
    (turned,), _ = read(write_video(tmp_path / "turned.mp4", 1, turn=turn))
    np.testing.assert_array_equal(turned.pixels, shown(stored.pixels))


def test_what_is_no_video_is_refused(tmp_path):
    whole = write_video(tmp_path / "whole.mp4").read_bytes()
    playlist = b"ffconcat version 1.0\nfile whole.mp4\n"
    for content in (b"", b"words", whole[:5000], playlist):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(ValueError, match="video"):
            read(tmp_path / "a.mp4")


@pytest.mark.parametrize("times", [[0, 0.04, 0.5, 0.51], [None] * 4, [0.2, 0.2, 0.1, 0.6]])
def test_a_written_video_keeps_uneven_times_and_takes_odd_sides(tmp_path, times):
    with video_writer(tmp_path / "a.mp4", Fraction(25)) as add:
        for number, time in enumerate(times):
            add(Frame(frame_of(10 * number, (47, 63)), time))
    frames, fault = read(tmp_path / "a.mp4")
    assert (numbers_of(frames), fault, frames[0].pixels.shape) == ([0, 10, 20, 30], "", (48, 64, 3))
    np.testing.assert_allclose(frames[0].pixels[8, 8], (255, 0, 0), atol=12)
    if times[0] == 0:
        with av.open(str(tmp_path / "a.mp4")) as container:
            np.testing.assert_allclose([frame.time for frame in container.decode()], times, atol=1e-4)
