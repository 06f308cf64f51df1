"""Reads and writes video, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".mxf"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".h265", ".hevc", ".mjpeg", ".y4m"),
)

# A playlist could otherwise send FFmpeg to other files, or to the network.
_NOTHING_ELSE = {"protocol_whitelist": "none"}
# These store their length. FFmpeg estimates that of the others.
_FORMATS_WITH_A_LENGTH = ("mov", "matroska", "avi")
_SLACK_SECONDS = 0.1
_USUAL_RATE = Fraction(25)
_BT601 = 6  # What RGB is converted by. Players would assume another for large frames.
_TICK = Fraction(1, 90000)


class Frame(NamedTuple):
    pixels: NDArray[np.uint8]  # RGB, [H,W,3], as a player shows it.
    time: float | None  # Seconds from the start. A bare stream has no times.


def _upright(frame: "av.VideoFrame") -> NDArray[Any]:
    """Phones store frames as the sensor lies, with a matrix that turns or mirrors them."""
    pixels = frame.to_ndarray(format="rgb24")
    if (stored := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    (right, down, _), (right_by_row, down_by_row, _) = np.frombuffer(bytes(stored), np.int32)[:6].reshape(
        2, 3
    )
    if abs(down) > abs(right):
        pixels, right = pixels.transpose(1, 0, 2), right_by_row
    else:
        down = down_by_row
    return pixels[:: -1 if down < 0 else 1, :: -1 if right < 0 else 1]


class Video:
    """An open video. After `frames` has ended, `fault` says what was wrong with the file, if anything."""

    def __init__(self, container: "av.container.InputContainer") -> None:
        import av

        self._container = container
        if not isinstance(stream := container.streams.best("video"), av.VideoStream):
            raise ValueError("the file holds no video")
        self._stream = stream
        if self._stream.codec_context is None:
            raise ValueError("the video's codec is not known, or its header is damaged")
        self._stream.thread_type = "AUTO"
        self.rate = self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE
        self.promised_frames = self._stream.frames or None
        self.fault = ""

    def _promised_seconds(self) -> float:
        kind = self._container.format.name.partition(",")[0]
        if kind == "avi":  # FFmpeg shortens its duration to fit the file's size.
            return float(self._stream.frames * (self._stream.time_base or 0))
        return (self._container.duration or 0) / 1e6 if kind in _FORMATS_WITH_A_LENGTH else 0

    def _decoded(self) -> Iterator["av.VideoFrame | None"]:
        """The frames, with None wherever something is damaged or missing."""
        import av

        def decode(packet: "av.Packet[Any] | None") -> Iterator["av.VideoFrame | None"]:
            try:
                yield from (None if frame.is_corrupt else frame for frame in self._stream.decode(packet))
            except av.FFmpegError:
                yield None

        reached = 0.0
        try:
            for packet in self._container.demux():  # The sound too, since it may be what lasts longest.
                if (
                    start := packet.dts if packet.pts is None else packet.pts
                ) is not None and packet.time_base:
                    reached = max(reached, float((start + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index == self._stream.index and packet.size:
                    yield from [None] if packet.is_corrupt else decode(packet)
        except av.FFmpegError:
            yield None
        yield from decode(None)
        if reached + max(_SLACK_SECONDS, 2 / float(self.rate)) < self._promised_seconds():
            yield None

    def frames(self) -> Iterator[Frame]:
        """Every frame that can be read."""
        start = (self._container.start_time or 0) / 1e6
        count, last, first_damage, last_damage = 0, "", "", -1
        for frame in self._decoded():
            if frame is None:
                first_damage, last_damage = first_damage or last or "its start", count
                continue
            time = None if frame.pts is None else round(frame.time - start, 6)
            yield Frame(_upright(frame), time)
            count, last = count + 1, f"frame {count}" + ("" if time is None else f", at {time:.2f} s")
        if not count:
            raise ValueError("the video is empty, cut off or damaged: it gives no frame")
        if last_damage >= 0:
            whole = f" of {seconds:.2f} s" if (seconds := self._promised_seconds()) else ""
            earlier = f"; the damage starts after {first_damage}" if first_damage != last else ""
            self.fault = f"the video is cut off or damaged: it ends with {last}{whole}{earlier}"


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    import av

    with path.open("rb") as file:
        try:
            container = av.open(file, "r", container_options=_NOTHING_ELSE, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise ValueError(
                "the video cannot be opened: it is cut off before its index, or damaged, "
                f"or of no known kind ({error.strerror})"
            ) from error
        with container:
            yield Video(container)


@contextmanager
def video_writer(path: Path, rate: Fraction) -> Iterator[Callable[[Frame], None]]:
    """Gives a function that adds a frame to a new MP4 file, which has the first frame's size and no sound."""
    import av

    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate, {"preset": "veryfast"})
        stream.time_base = stream.codec_context.time_base = _TICK
        stream.codec_context.colorspace = _BT601
        stream.thread_type = "AUTO"
        last = None

        def add(frame: Frame) -> None:
            nonlocal last
            pixels = frame.pixels
            if pixels.shape[0] % 2 or pixels.shape[1] % 2:  # Players want H.264 with even sides.
                pixels = np.pad(pixels, [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)], "edge")
            ticks = -1 if frame.time is None else round(frame.time / _TICK)
            if last is None:
                stream.height, stream.width = pixels.shape[:2]
                last = max(ticks, 0)
            else:
                last = ticks if ticks > last else last + max(round(1 / rate / _TICK), 1)
            coded = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            coded.pts, coded.time_base = last, _TICK
            container.mux(stream.encode(coded))

        yield add
        container.mux(stream.encode(None))
