"""Small videos for the tests."""

from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")


def frame_of(number, size=(48, 64)):
    """Noise, so that it takes many bytes, with a red corner and a grey patch that tells its number."""
    pixels = np.random.default_rng(number).integers(0, 60, (*size, 3), np.uint8)
    pixels[:16, :16] = (255, 0, 0)
    pixels[-16:, -16:] = 4 * number % 256
    return pixels


def write_video(path, count=50, *, codec="h264", options=None, turn=None, times=None, sound_seconds=0):
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, 25)
        stream.height, stream.width = frame_of(0).shape[:2]
        stream.bit_rate = 2_000_000
        if turn:
            stream.set_display_rotation(*turn)
        sound = container.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(frame_of(number), "rgb24")
            frame.pts, frame.time_base = times[number] if times else number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode(None))
    return path
