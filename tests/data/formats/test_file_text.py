import gzip
import io
import re
import subprocess
import sys
import tracemalloc
import zipfile

import pytest

from capmetrics_lightning import (
    CHAIR,
    CLAIR,
    AutoDQ,
    EventReferences,
    HumanJudgments,
    References,
    RubricScore,
    VDCScore,
    load_predictions,
)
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
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(write, layout, encoding, newline):
    assert dict(References.load(write(LAYOUTS[layout].replace("\n", newline).encode(encoding)))) == CAPTIONS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("layout", ["coco", "json lines", "csv", "no header"])
def test_utf_16_without_a_mark(write, layout, encoding):
    assert dict(References.load(write(LAYOUTS[layout].encode(encoding)))) == CAPTIONS


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("cp1254", "bir kız ağaçların arasında koşuyor"),
        *(("cp1252", text) for text in ["é", "Ça été à côté", "“£5 – ½ off…”", "größer Äpfel", "¿Qué? ¡Sí!"]),
        ("cp1250", "żółty pies"),
        ("cp1251", "собака"),
        ("cp949", "개가 달린다"),
        ("gbk", "一只狗"),
    ],
)
def test_an_encoding_is_asked_for_and_never_guessed(write, encoding, caption):
    path = write(f"WTf5EgVY5uU_1_8\t{caption}".encode(encoding))
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*cannot be read as 'utf-8'.*encoding="):
        load_predictions(path)
    assert load_predictions(path, encoding=encoding) == {"WTf5EgVY5uU_1_8": caption}


@pytest.mark.parametrize(("encoding", "caption"), [("gbk", "猫"), ("cp1251", "Её")])
def test_a_named_encoding_is_obeyed_where_the_bytes_are_also_utf_8(write, encoding, caption):
    path = write(f"7\t{caption}".encode(encoding))
    assert load_predictions(path) != {"7": caption}
    assert load_predictions(path, encoding=encoding) == {"7": caption}


@pytest.mark.parametrize("caption", ["√∑∂ ≈ ¥€$ ☃☃☃ ▓▒░", "ÃƒÂ© Ã© â€™", "charset=latin-1 é", "\x1b[0m\x07"])
def test_utf_8_is_read_however_odd_its_text(write, caption):
    assert load_predictions(write(f"7\t{caption}")) == {"7": caption}


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [("cp949", "개가 달린다"), ("gbk", "一只狗在跑"), ("cp1251", "собака"), ("iso2022_jp", "犬"), ("utf-16-le", "dog")],
)
def test_every_reader_takes_an_encoding(write, encoding, caption):
    table = f"id,start,end,caption\n7,0,1,{caption}\n"
    path = write(table.encode(encoding))
    assert References.load(path, encoding=encoding)["7_0"] == (caption,)
    assert load_predictions(path, encoding=encoding) == {"7": [(0, 1, caption)]}
    assert EventReferences.load(path, encoding=encoding)["7"] == (((0, 1, caption),),)
    ratings = write(f"id,caption,rating\n7,{caption},1\n".encode(encoding))
    assert HumanJudgments.load(ratings, encoding=encoding).rated[0].caption == caption


def test_a_wrong_encoding_is_named(write):
    for encoding in ("ascii", "no-such"):
        with pytest.raises(ValueError, match=f"cannot be read as '{encoding}'"):
            References.load(write(CSV.encode("cp1252")), encoding=encoding)


def test_mixed_encodings_are_refused(write):
    with pytest.raises(ValueError, match=r"cannot be read as 'utf-8'.*byte 0xe9.*Save it as UTF-8"):
        References.load(write(CSV.encode() + "9,café\n".encode("cp1252")))


def test_one_huge_packed_line_is_refused_without_being_held(write):
    path = write(gzip.compress(b"a" * 2**20) * 1000)
    tracemalloc.start()
    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        References.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**27


def test_archives(write):
    assert dict(References.load(write(gzip.compress(CSV.encode())))) == CAPTIONS
    assert dict(References.load(write(zipped({"a/": "", "a/b.csv": CSV, "__MACOSX/a/._b.csv": "x"})))) == CAPTIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,caption\n7,一只狗在跑\n".encode("gbk"), "cannot be read as 'utf-8'.*encoding="),
        ("id,caption\n7,собака\n".encode("cp1251"), "cannot be read as 'utf-8'.*encoding="),
        (b"PAR1\x15\x00\x15", "Parquet file is damaged"),
        (b"\x80\x04\x95\x00\x00", "is a pickle"),
        (b"(dp0\nVa\n", "is a pickle"),
        (b"\x93NUMPY\x01\x00", "is a NumPy array"),
        (zipped({"a.npy": "", "b.npy": ""}), "archive of NumPy arrays"),
        (zipped({"a/data.pkl": "", "a/version": ""}), "torch.save"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not a text file(?!.*encoding=)"),
        (b"id,caption\x00\x00", "not a text file"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "one file, not 2"),
        (zipped({"[Content_Types].xml": ""}), "spreadsheet"),
        (zipped({"a.csv": CSV})[:-30], "damaged"),
        (gzip.compress(CSV.encode())[:-9], "damaged"),
    ],
    ids=range(14),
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


@pytest.mark.parametrize(
    ("kind", "option", "text"),
    [
        (CHAIR, "objects", '{"a": ["강아지"]}'),
        (CHAIR, "synonyms", "강아지, 멍멍이"),
        (AutoDQ, "events", '{"a": ["개가 달린다"]}'),
        (VDCScore, "questions", '{"a": [["누가 달리나?", "강아지"]]}'),
        (CLAIR, "prompts", "평가하라: {caption} {references}"),
        (RubricScore, "prompts", "평가하라: {criterion} {caption} {references}"),
    ],
)
def test_a_metric_reads_its_files_in_the_named_encoding(tmp_path, kind, option, text):
    others = {} if kind is CHAIR else {"judge": str} | ({"criterion": "brief"} if kind is RubricScore else {})
    settings = []
    for encoding in ("utf-8", "cp949"):
        (tmp_path / encoding).write_bytes(text.encode(encoding))
        settings.append(kind(**{option: tmp_path / encoding}, **others, encoding=encoding).settings)
    with pytest.raises(ValueError, match=r"cp949.*cannot be read as 'utf-8'.*encoding="):
        kind(**{option: tmp_path / "cp949"}, **others)
    assert settings[0] == settings[1]


@pytest.mark.parametrize("read", [References.load, load_predictions])
@pytest.mark.parametrize(
    "text",
    [
        "v1\ta dog\nsum\tan adding machine\nTotal\t2\n",
        "v1\ta dog\t0.5\nsum\tan adding machine\t1\nTotal\t\t1.5\nAverage\t\t0.75\n",
        "id,caption,score\nv1,a dog,1\nsum,an adding machine,2\nTOTAL:,,3\n",
    ],
)
def test_a_last_row_of_totals_is_no_clip(tmp_path, read, text):
    (tmp_path / "table").write_text(text)
    with pytest.warns(UserWarning, match="rows hold totals and are left out: line [34]"):
        assert list(read(tmp_path / "table")) == ["v1", "sum"]
