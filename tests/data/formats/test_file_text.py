import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from capmetrics_lightning import References
from capmetrics_lightning.data import limits
from tests.data.formats.layouts import CAPTIONS, CSV, LAYOUTS

pytestmark = pytest.mark.filterwarnings("error")


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


@pytest.mark.parametrize("layout", ["coco", "json lines", "csv", "no header"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(write, layout, encoding, newline):
    assert dict(References.load(write(LAYOUTS[layout].replace("\n", newline).encode(encoding)))) == CAPTIONS


def test_windows_1252_is_read_with_a_warning(write):
    with pytest.warns(UserWarning, match="Windows-1252.*café.*line 2"):
        assert dict(References.load(write(CSV.encode("cp1252")))) == CAPTIONS


def test_archives(write):
    assert dict(References.load(write(gzip.compress(CSV.encode())))) == CAPTIONS
    assert dict(References.load(write(zipped({"a/": "", "a/b.csv": CSV, "__MACOSX/a/._b.csv": "x"})))) == CAPTIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,caption\n7,一只狗在跑\n".encode("gbk"), "Line 2 is not UTF-8"),
        ("id,caption\n7,собака\n".encode("cp1251"), "Line 2 is not UTF-8"),
        (CSV.encode() + "9,café\n".encode("cp1252"), "Line 5 is not UTF-8"),
        (b"\x80\x04\x95\x00\x00", "not a text file"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "one file, not 2"),
        (zipped({"[Content_Types].xml": ""}), "spreadsheet"),
        (zipped({"a.csv": CSV})[:-30], "damaged"),
        (gzip.compress(CSV.encode())[:-9], "damaged"),
    ],
    ids=range(8),
)
def test_unreadable_files(write, content, message):
    with pytest.raises(ValueError, match=message):
        References.load(write(content))


@pytest.mark.parametrize("pack", [lambda text: zipped({"a": text}), lambda text: gzip.compress(text.encode())])
def test_the_limit_on_unpacking(write, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", len(CSV.encode()))
    References.load(write(pack(CSV)))
    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        References.load(write(pack(CSV + "\n")))


def test_reading_does_not_import_torch(write):
    script = (
        "import sys, capmetrics_lightning as c; c.References.load(sys.argv[1]); c.load_predictions; c.EventReferences;"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write(CSV)], check=True)
