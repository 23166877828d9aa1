import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Write bytes, text or JSON to a file whose name says nothing of its format."""

    def write_file(content, name="captions.txt"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file
