"""What goes wrong with videos: one that cannot be read, or a library that is not installed."""


class VideoError(Exception):
    """A video or image is missing or cannot be read.

    Attributes:
        reason: What is wrong with it.
        path: The file or folder, if there is one.
        clip: The sample's position and id in words, if it belongs to a batch.
    """

    def __init__(self, reason: str, path: str | None = None, clip: str | None = None) -> None:
        super().__init__(reason, path, clip)
        self.reason = reason
        self.path = path
        self.clip = clip

    def __str__(self) -> str:
        of_clip = "" if self.clip is None else f" of {self.clip}"
        at_path = "" if self.path is None else f" at '{self.path}'"
        return f"Cannot read the video{of_clip}{at_path}: {self.reason}."


class Unreadable(Exception):
    """The reason for a ``VideoError``, raised by readers, which do not know whose video it is."""
