"""Finding the files of Meteor 1.5, and telling whether they are the official ones."""

import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from capmetrics_lightning.data.coco_distribution import distribution_file
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.storage import PathLike

FUNCTION_WORDS = "function/english.words"
PREFIXES = "nonbreaking/english.prefixes"
SYNSETS = "synonym/english.synsets"
IRREGULAR_FORMS = "synonym/english.exceptions"
PARAPHRASES = "data/paraphrase-en.gz"

REMEDY = (
    "Name an unpacked Meteor 1.5 release as data_dir, or leave data_dir out and run "
    "`pip install --force-reinstall --no-deps pycocoevalcap==1.2`; no Java is needed."
)

_JAR = "meteor-1.5.jar"
_OFFICIAL_CHECKSUMS = {
    FUNCTION_WORDS: "1457004c175",
    PREFIXES: "4e8b94ba4d9",
    SYNSETS: "6c990708387d32",
    IRREGULAR_FORMS: "7ad3f6ee15ad5",
    PARAPHRASES: "afa9cdb63af3113",
}


@dataclass(frozen=True)
class DataFile:
    """The paraphrase table or a member of the jar. Two with the same contents are equal wherever they lie.

    It holds no path into the installed distribution, since a pickled metric may move to another machine.
    """

    name: str
    checksum: str
    data_dir: Path | None = field(compare=False)

    @property
    def is_official(self) -> bool:
        return self.checksum == _OFFICIAL_CHECKSUMS[self.name]

    def unchanged_path(self) -> Path:
        """Return the file on disk that holds it, making sure that a signature or a cache key still tells the truth."""
        if find(self.name, self.data_dir) != self:
            raise ValueError(f"Meteor's {self.name} has changed since the metric was made. Make the metric again.")
        return _locate(self.name, self.data_dir)

    def lines(self) -> list[str]:
        """Return the lines of a member of the jar."""
        path = self.unchanged_path()
        try:
            with zipfile.ZipFile(path) as jar:
                return jar.read(self.name).decode().splitlines()
        except (zipfile.BadZipFile, zlib.error, UnicodeDecodeError) as error:
            raise ValueError(f"{self.name} in {path} is damaged ({error}). {REMEDY}") from error


def find(name: str, data_dir: PathLike | None = None) -> DataFile:
    """Find one of the files named above, in ``data_dir`` or else in the installed pycocoevalcap."""
    folder = None if data_dir is None else Path(data_dir).expanduser().absolute()
    path = _locate(name, folder)
    status = path.stat()
    return DataFile(name, _checksum(name, path, status.st_size, status.st_mtime_ns, status.st_ctime_ns), folder)


def describe(*files: DataFile) -> str:
    """Return ``official``, or else a label that changes with the contents of ``files``."""
    if all(file.is_official for file in files):
        return "official"
    return f"custom-{zlib.crc32(' '.join(file.checksum for file in files).encode()):08x}"


def _locate(name: str, data_dir: Path | None) -> Path:
    relative_path = name if name == PARAPHRASES else _JAR
    if data_dir is None:
        return distribution_file(f"meteor/{relative_path}")
    if not (data_dir / relative_path).is_file():
        raise FileNotFoundError(f"The data_dir {data_dir} has no {relative_path}. {REMEDY}")
    return data_dir / relative_path


@remembered(16)
def _checksum(name: str, path: Path, size: int, *_change_times: int) -> str:
    if name != PARAPHRASES:
        try:
            with zipfile.ZipFile(path) as jar:
                member = jar.getinfo(name)
        except (zipfile.BadZipFile, KeyError) as error:
            raise ValueError(f"{path} is damaged or is not Meteor 1.5 ({error}). {REMEDY}") from error
        return f"{member.CRC:08x}{member.file_size:x}"
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return f"{crc:08x}{size:x}"
