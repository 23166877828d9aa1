import gzip
import pickle
import struct

import numpy as np
import pytest

from capmetrics_lightning.text.lexicon.word_vectors import files, shared
from capmetrics_lightning.text.lexicon.word_vectors.shared import WordVectors
from tests.support.word_vectors import keyed_vectors, seeded_vectors, write_glove

VECTORS = seeded_vectors(["2", "cat", "Cat", "café", "犬", "no\xa0break"])
PLAIN = b"cat 1 0.5\ndog -2e-1 3\n"
BINARY = b"2 2\ncat " + struct.pack("<2f", 1, 0.5) + b"\ndog " + struct.pack("<2f", -0.2, 3) + b"\n"


def found(path, words):
    return [None if vector is None else vector.tolist() for vector in WordVectors.open(path).find(words)]


@pytest.mark.parametrize("options", [{"binary": True}, {"binary": False}, {"binary": False, "write_header": False}])
def test_what_gensim_writes(tmp_path, options):
    keyed_vectors(VECTORS).save_word2vec_format(str(tmp_path / "vectors"), **options)
    assert found(tmp_path / "vectors", [*VECTORS, "CAT"]) == [*(vector.tolist() for vector in VECTORS.values()), None]


@pytest.mark.parametrize(
    "content",
    [
        BINARY,
        b"2 2\ncat 1 0.5 \ndog -0.2 3 \n",
        b"\xef\xbb\xbf2 2\r\ncat\t1\t0.5\r\n\r\ndog\t-0.2\t3",
        b"\xef\xbb\xbf\n" + PLAIN + b"\n",
        PLAIN + b". . . 4 4\nbird name@domain.com 5 5\n  6 6\ncat 7 7\nbird 0 0\n",
    ],
    ids=["word2vec's own binary", "fastText", "Windows", "blank lines", "odd, repeated and zero entries"],
)
def test_dialects(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content)
    assert found(tmp_path / "vectors", ["cat", "dog", "bird"]) == [[1, 0.5], [np.float32(-0.2), 3], None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"0 300\n", "no word vectors"),
        (b"3 2\n" + PLAIN, "announces 3 words, and there are 2"),
        (b"1 2\n" + PLAIN, "announces 1 words, and there are 2"),
        (b"2 3\n" + PLAIN, "Line 2 has 2 fields.*3 dimensions"),
        (PLAIN + b"bird 1", "Line 3 has 1 fields"),
        (PLAIN + b"bird 1 2 3\n", "Line 3 has 3 fields"),
        (PLAIN + b"bird 1,5 2\n", "in line 3 holds something other than finite numbers"),
        (PLAIN + b"bird 1e99 2\n", "in line 3 holds"),
        (BINARY[:-4], "Entry 2 of 2.*cut short"),
        (BINARY[:-5] + struct.pack("<f", np.nan), "at byte 21 holds"),
        (b"cat,1,0.5\n", "Line 1.*Is it a file of word vectors"),
        (gzip.compress(PLAIN), "Unpack it"),
        (PLAIN.decode().encode("utf-16"), "UTF-16"),
        (struct.pack("<2i", 793712314, 12), r"Use the \.vec file"),
        (pickle.dumps({}), "pickle, which is never loaded"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(tmp_path, content, message):
    (tmp_path / "bad.vec").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.vec: .*{message}"):
        found(tmp_path / "bad.vec", ["cat", "dog", "bird"])


def test_words_in_another_encoding_get_a_warning(tmp_path):
    (tmp_path / "vectors").write_bytes(PLAIN + "café 1 1\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="1 words are not UTF-8"):
        WordVectors.open(tmp_path / "vectors")


def test_a_large_file_is_indexed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "vectors"
    path.write_bytes(PLAIN + b"long" * 2**18 + b" 1 1\n")
    first = WordVectors.open(path)
    shared._tables.clear()
    with monkeypatch.context() as patch:
        patch.delattr(files, "build_index")
        assert WordVectors.open(path) == first
        assert found(path, ["cat"]) == [[1, 0.5]]
    path.write_bytes(b"cat 9 9\n" + path.read_bytes())
    assert found(path, ["cat"]) == [[9, 9]]
    with pytest.raises(ValueError, match="have changed since the metric was made"):
        first.find(["dog"])


def test_the_fingerprint_goes_by_content(tmp_path):
    contents = {"a": VECTORS, "copy": VECTORS, "other": {**VECTORS, "cat": VECTORS["Cat"]}}
    a, copy, other = (WordVectors.open(write_glove(tmp_path / name, contents[name])).fingerprint for name in contents)
    assert a == copy != other
