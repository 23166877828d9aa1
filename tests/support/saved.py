"""Models and other files that tests name by a path, and that are too slow to write on import."""

import tempfile
from functools import cache
from pathlib import Path


class Saved:
    """A path that ``write(path, **options)`` fills when it is first used, with the same content in every process.

    It is an empty folder, or with ``name`` something still to be made in one.
    """

    def __init__(self, write, name="", **options):
        self._write, self._name, self._options = write, name, options

    def __fspath__(self):
        return str(Path(_folder(self._write, self._name, **self._options).name, self._name))


@cache
def _folder(write, name, **options):
    folder = tempfile.TemporaryDirectory()
    write(Path(folder.name, name), **options)
    return folder
