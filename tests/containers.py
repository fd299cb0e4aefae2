"""Audio and video files in every container, written by FFmpeg. Nothing here imports gmpitch."""

import io
from fractions import Fraction

import av
import numpy as np


class Pipe(io.RawIOBase):
    """A sink that cannot seek, so that the muxer cannot return to its header."""

    def __init__(self):
        self.data = bytearray()

    def writable(self):
        return True

    def write(self, data):
        self.data += data
        return len(data)

    def getvalue(self):
        return bytes(self.data)


def encode_audio(
    samples, sample_rate, container, codec, *, video_codec=None, to_pipe=False, options=None, quality=None
):
    """Return a file of float32 `samples`, shaped (frames,) or (frames, 2). `quality` selects a variable bit rate."""
    samples = np.ascontiguousarray(samples.reshape(len(samples), -1).T, np.float32)
    layout = "mono" if len(samples) == 1 else "stereo"
    sink = Pipe() if to_pipe else io.BytesIO()
    with av.open(sink, "w", container, container_options=options or {}) as output:
        audio = output.add_stream(codec, sample_rate, {"strict": "-2"}, layout=layout)
        if quality is None:
            audio.codec_context.bit_rate = 64_000
        else:
            audio.codec_context.options = {"flags": "+qscale", "global_quality": str(118 * quality)}
        packets = []
        if video_codec:  # The picture runs on for a second after the audio.
            video = output.add_stream(video_codec, 25, width=32, height=32, pix_fmt="yuv420p")
            for index in range(int(25 * (samples.shape[1] / sample_rate + 1))):
                picture = av.VideoFrame.from_ndarray(np.full((32, 32, 3), index % 256, np.uint8))
                picture.pts, picture.time_base = index, Fraction(1, 25)
                packets += video.encode(picture)
            packets += video.encode(None)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.pts, frame.time_base = sample_rate, 0, Fraction(1, sample_rate)
        resampler = av.AudioResampler(frame_size=2048)
        for part in [*resampler.resample(frame), *resampler.resample(None), None]:
            packets += audio.encode(part)
        output.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return sink.getvalue()
