"""Small spreadsheets and Parquet files that stand for gigabytes."""

import subprocess
import sys
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux to cap the memory")

SCHEMA = "http://schemas.openxmlformats.org"
READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
from capmetrics_lightning import References
try:
    print(dict(References.load(sys.argv[1])))
except ValueError as error:
    print(error)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def write_sheet(path, rows, caption="a dog"):
    strings = "".join(f"<si><t>{text}</t></si>" for text in ("id", "caption", caption))
    header = '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="s"><v>1</v></c></row>'
    relation = f'<Relationship Id="r" Type="{SCHEMA}/officeDocument/2006/relationships/{{}}" Target="{{}}"/>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("[Content_Types].xml", "<Types/>")
        for name, kind, target in (
            ("_rels/.rels", "officeDocument", "xl/workbook.xml"),
            ("xl/_rels/workbook.xml.rels", "worksheet", "worksheets/s.xml"),
        ):
            book.writestr(name, f"<Relationships>{relation.format(kind, target)}</Relationships>")
        sheets = '<sheets><sheet name="s" sheetId="1" r:id="r"/></sheets>'
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{SCHEMA}/officeDocument/2006/relationships">{sheets}</workbook>'
        )
        book.writestr("xl/sharedStrings.xml", f"<sst>{strings}</sst>")
        book.writestr("xl/worksheets/s.xml", f"<worksheet><sheetData>{header}{rows}</sheetData></worksheet>")


def row(number, column="B"):
    return f'<row r="{number}"><c r="A{number}"><v>7</v></c><c r="{column}{number}" t="s"><v>2</v></c></row>'


def write_parquet(path, rows, caption):
    captions = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, rows), [caption])
    table = pyarrow.table({"id": pyarrow.repeat(7, rows), "caption": captions})
    pyarrow.parquet.write_table(table, path, compression="zstd", store_schema=False)


def read(path):
    output = subprocess.run([sys.executable, "-c", READ, path], capture_output=True, text=True, check=True).stdout
    message, megabytes = output.splitlines()
    return message, int(megabytes)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_sheet(path, "".join(map(row, range(2, 150_000))), "a dog " * 5000),
        lambda path: write_sheet(path, row(2) + row(1_048_576, "Z")),
        lambda path: write_parquet(path, 100_000, "a dog " * 5000),
        lambda path: write_parquet(path, 10_000_000, "a"),
    ],
    ids=["shared string", "stray cell", "dictionary", "rows"],
)
def test_it_is_refused_before_it_takes_the_memory(tmp_path, write):
    write(tmp_path / "file")
    message, megabytes = read(tmp_path / "file")
    assert "unpacks to more than the limit" in message
    assert megabytes < 900


@pytest.mark.parametrize(
    "write", [lambda path: write_sheet(path, row(2)), lambda path: write_parquet(path, 1, "a dog")]
)
def test_an_ordinary_one_is_read_under_the_same_cap(tmp_path, write):
    write(tmp_path / "file")
    assert read(tmp_path / "file")[0] == "{'7': ('a dog',)}"
