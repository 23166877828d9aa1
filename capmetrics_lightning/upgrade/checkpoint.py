"""Rewriting a checkpoint. Its tensors and the objects of other libraries are copied as they are."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

from capmetrics_lightning.support.atomic import replacing
from capmetrics_lightning.support.pickling import PACKAGE
from capmetrics_lightning.upgrade.inert import Stored, read_pickle, write_pickle
from capmetrics_lightning.upgrade.objects import is_lost, is_outdated, upgraded


def upgrade_checkpoint(path: Path) -> tuple[Path | None, set[str]]:
    """Return where the original now is, or None if the file needs no change; and the classes that were lost."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is damaged, or is not a file that torch.save wrote.")
    with zipfile.ZipFile(path) as archive:
        member = next((name for name in archive.namelist() if name.partition("/")[2] == "data.pkl"), "")
        rebuilt: list[Stored] = []

        def replace(stored: Stored) -> Any:
            if not is_outdated(stored):
                return stored.__reduce__()
            rebuilt.append(stored)
            return upgraded(stored)

        try:
            if f"{PACKAGE}\nrestore\n".encode() in (pickled := archive.read(member)):
                return None, set()
            content = read_pickle(pickled, lambda key: archive.read(f"{member[:-4]}/{key}"))
            rewritten = write_pickle(content, replace)
        except Exception as error:
            raise ValueError(f"{path} cannot be upgraded, and is left as it is: {error!r:.300}") from error
    if not rebuilt:
        return None, set()
    original = path.with_name(f"{path.name}.original")
    if original.exists():
        raise FileExistsError(f"{original} exists already, and would be lost. Move it away first.")
    with replacing(path) as scratch:
        _copy_with(path, scratch, member, rewritten)
        with replacing(original) as kept:
            shutil.copy2(path, kept)
    return original, {stored.name for stored in rebuilt if is_lost(stored)}


def _copy_with(source: Path, target: Path, member: str, content: bytes) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        # Where this member is, torch works out the tensors' places from the padding that only its own writer adds.
        for name in (name for name in old.namelist() if not name.endswith("/.format_version")):
            with old.open(name) as reader, new.open(name, "w", force_zip64=True) as writer:
                writer.write(content) if name == member else shutil.copyfileobj(reader, writer)
