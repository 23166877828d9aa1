"""The paraphrase index, and through it what the disk cache does when things go wrong."""

import multiprocessing
import os
import signal
import warnings

import numpy as np
import pytest

from capmetrics_lightning.support import array_file
from capmetrics_lightning.text.lexicon.meteor import files, paraphrases
from tests.support.tiny_meteor import PAIRS, table_text, write_meteor_folder

needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return write_meteor_folder(tmp_path / "meteor")


def load(folder):
    return paraphrases.load_paraphrases(files.find(files.PARAPHRASES, folder))


def assert_holds(index, pairs):
    listed = {}
    for phrase, key in enumerate(index.keys.tolist()):
        assert index.buckets[key >> index.shift] <= phrase < index.buckets[(key >> index.shift) + 1]
        for pair in range(index.offsets[phrase], index.offsets[phrase + 1]):
            listed[int(index.places[pair])] = (key, int(index.keys[index.partners[pair]]))
    keyed = [[paraphrases.word_key(phrase)[0] for phrase in pair] for pair in pairs]
    assert listed == dict(enumerate(both for first, second in keyed for both in ((first, second), (second, first))))
    assert index.longest == max(len(phrase.split()) for pair in pairs for phrase in pair)


def run_forked(*targets):
    processes = [multiprocessing.get_context("fork").Process(target=target) for target in targets]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_a_table_of_several_blocks(tmp_path):
    pairs = [(f"é{number % 977} b", f"c d {number % 1009}") for number in range(30_000)]
    assert_holds(load(write_meteor_folder(tmp_path, table_text(pairs))), pairs)


@pytest.mark.parametrize(("old", "new"), [("\n", "\r\n"), (" ", "  "), (" ", "\t"), ("\n", " \n"), ("fast\n", "fast")])
def test_white_space_of_an_edited_table(tmp_path, old, new):
    assert_holds(load(write_meteor_folder(tmp_path, table_text(PAIRS).replace(old, new))), PAIRS)


def test_it_is_built_once_with_a_progress_bar(folder, capsys):
    load(folder)
    assert "paraphrases" in capsys.readouterr().err
    assert_holds(load(folder), PAIRS)
    assert capsys.readouterr().err == ""


def test_another_table_gets_another_index(folder):
    stale = files.find(files.PARAPHRASES, folder)
    write_meteor_folder(folder, table_text(PAIRS[:1]))
    with pytest.raises(ValueError, match="has changed"):
        paraphrases.load_paraphrases(stale)
    assert_holds(load(folder), PAIRS[:1])
    assert_holds(load(write_meteor_folder(folder)), PAIRS)


@pytest.mark.parametrize("damage", ["cut", "not gzip", "empty", "odd lines"])
def test_a_damaged_table_raises_and_is_not_cached(folder, cache, damage):
    path = folder / files.PARAPHRASES
    if damage in ("empty", "odd lines"):
        write_meteor_folder(folder, "" if damage == "empty" else "0.5\nlion\n")
    else:
        path.write_bytes(path.read_bytes()[:-12] if damage == "cut" else b"plain text")
    with pytest.raises(ValueError, match=r"damaged.*pip install"):
        load(folder)
    assert not list(cache.glob("*.safetensors"))


@needs_fork
def test_of_processes_that_start_together_one_builds(folder, tmp_path, monkeypatch):
    build, barrier = paraphrases._build_index, multiprocessing.get_context("fork").Barrier(4)

    def noted_build(file):
        (tmp_path / f"built-by-{os.getpid()}").touch()
        return build(file)

    def start():
        barrier.wait()
        assert_holds(load(folder), PAIRS)

    monkeypatch.setattr(paraphrases, "_build_index", noted_build)
    assert run_forked(*[start] * 4) == [0] * 4
    assert len(list(tmp_path.glob("built-by-*"))) == 1


@needs_fork
@pytest.mark.parametrize("moment", ["reading", "writing"])
def test_a_build_killed_half_way(folder, cache, moment):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def die_writing(_, path, __):
        path.write_bytes(b"half")
        die()

    def doomed():
        if moment == "reading":
            paraphrases._singly_spaced = die
        array_file.save_file = die_writing
        load(folder)

    assert run_forked(doomed) == [-signal.SIGKILL]
    assert bool(list(cache.glob(".*.partial"))) == (moment == "writing")
    assert_holds(load(folder), PAIRS)
    assert not list(cache.glob(".*.partial"))


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda contents: b"", id="emptied"),
        pytest.param(lambda contents: contents[:-5], id="cut"),
        pytest.param(lambda contents: contents[:-5] + bytes([contents[-5] ^ 1]) + contents[-4:], id="one bit"),
        pytest.param(lambda contents: contents.replace(b"places", b"plices"), id="name"),
        pytest.param(lambda contents: contents.replace(b'"I32"', b'"F32"'), id="type"),
        pytest.param(lambda contents: bytes(len(contents)), id="zeroed"),
    ],
)
def test_a_damaged_cache_is_rebuilt(folder, cache, damage):
    load(folder)
    (path,) = cache.glob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match="Rebuilding"):
        assert_holds(load(folder), PAIRS)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_holds(load(folder), PAIRS)


def test_an_unwritable_cache_folder(folder, tmp_path, monkeypatch):
    cached = load(folder)
    (tmp_path / "file").touch()
    monkeypatch.setenv("CAPMETRICS_CACHE", str(tmp_path / "file/cache"))
    with pytest.warns(UserWarning, match="CAPMETRICS_CACHE"):
        in_memory = load(folder)
    assert_holds(in_memory, PAIRS)
    assert all(map(np.array_equal, cached, in_memory))


def test_a_full_disk(folder, cache, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(array_file, "save_file", fail)
    with pytest.warns(UserWarning, match="No space left"):
        assert_holds(load(folder), PAIRS)
    assert not list(cache.glob("*.safetensors")) + list(cache.glob(".*.partial"))
