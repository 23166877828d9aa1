"""Opens a local video file with PyAV, and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.errors import Unreadable

# FFmpeg picks a format by content, and playlists (HLS, DASH, concat) would make it open other files or URLs.
_FORMATS = "mov,matroska,avi,flv,asf,mpegts,mpeg,mpegvideo,ogg,gif,h264,hevc,m4v,ivf,yuv4mpegpipe,mxf"


@contextmanager
def open_video(path: str) -> Iterator[Any]:
    """Give the file's first video stream, and turn FFmpeg's errors within the block into ``Unreadable``."""
    av = import_extra("av", "video")
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        container = av.open(f"file:{path}", container_options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        raise Unreadable(f"it is damaged, cut short or not a video file ({error.strerror})") from error
    with container:
        cover_art = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
        if not streams:
            raise Unreadable("it has no video stream")
        if streams[0].codec_context is None:
            raise Unreadable("PyAV has no decoder for its codec")
        # Clips are decoded side by side, and FFmpeg's frame threads swallow decoding errors.
        streams[0].codec_context.thread_count = 1
        try:
            yield streams[0]
        except (av.FFmpegError, OSError) as error:
            raise Unreadable(f"it is damaged ({error.strerror})") from error
