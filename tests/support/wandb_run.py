"""Reads back what an offline W&B run wrote to disk."""

import json
import struct
import time
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

FILE_HEADER, BLOCK, CHUNK_HEADER = 7, 32768, 7
WHOLE, LAST = 1, 4
PATIENCE_SECONDS = 30


def read_records(path):
    content, position, message = path.read_bytes(), FILE_HEADER, b""
    while position + CHUNK_HEADER <= len(content):
        left_in_block = BLOCK - position % BLOCK
        if left_in_block < CHUNK_HEADER:
            position += left_in_block
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        position += CHUNK_HEADER + length
        if position > len(content):
            return
        message += content[position - length : position]
        if kind in (WHOLE, LAST):
            yield Record.FromString(message)
            message = b""


def records_of_finished_run(path):
    """W&B 0.19 returns from ``finish`` before its service has written the end of the file."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        records = list(read_records(path))
        if any(record.HasField("exit") for record in records):
            return records
        assert time.monotonic() < deadline, f"the run in {path} never finished"
        time.sleep(0.05)


def merge(into, items):
    for item in items:
        *parents, last = item.nested_key or [item.key]
        node = into
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = json.loads(item.value_json)
    return into


class OfflineRun:
    """The one finished run below ``folder``."""

    def __init__(self, folder):
        (path,) = {path.resolve() for path in Path(folder).rglob("run-*.wandb")}
        self.files = path.parent / "files"
        self.history, self.config, self.summary, self.artifact_files = [], {}, {}, []
        for record in records_of_finished_run(path):
            if record.HasField("history"):
                self.history.append(merge({}, record.history.item))
            self.artifact_files += record.artifact.manifest.contents
            merge(self.config, record.config.update)
            merge(self.summary, record.summary.update)

    def values(self, key):
        return [row[key] for row in self.history if key in row]

    def scores(self):
        """Return the last value of every number logged for validation."""
        return {
            key: value
            for row in self.history
            for key, value in row.items()
            if key.startswith("val") and isinstance(value, int | float)
        }

    def tables(self, key):
        contents = [json.loads((self.files / entry["path"]).read_text()) for entry in self.values(key)]
        return [[dict(zip(table["columns"], row, strict=True)) for row in table["data"]] for table in contents]
