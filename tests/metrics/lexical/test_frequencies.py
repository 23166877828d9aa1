import math
import os
import pickle
from collections import defaultdict
from pathlib import Path

import pytest
from pycocoevalcap.cider.cider_scorer import CiderScorer

from capmetrics_lightning import CIDErD, DocumentFrequencies, WithheldWarning
from tests.support.datasets import msvd_val
from tests.support.samples import arguments, make_samples, predictions_and_references

SAMPLES = make_samples()
REFERENCES = predictions_and_references(SAMPLES)[1]


def scores(frequencies, samples=SAMPLES):
    return CIDErD(frequencies=frequencies).score(**arguments(samples))["cider_d"].tolist()


def test_a_table_of_the_corpus_gives_the_corpus_scores_to_single_captions():
    table = DocumentFrequencies.build(REFERENCES)
    assert [scores(table, [sample])[0] for sample in SAMPLES] == pytest.approx(scores("corpus"), abs=1e-12)


def test_a_saved_table_loads_whole(tmp_path):
    table, path = DocumentFrequencies.build(REFERENCES), tmp_path / "train.safetensors"
    table.save(path)
    for choice in (path, str(path), DocumentFrequencies.load(path), pickle.loads(pickle.dumps(table))):
        assert scores(choice) == scores(table)
        assert CIDErD(frequencies=choice).settings == CIDErD(frequencies=table).settings
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_of_version_1_keeps_its_meaning():
    # It counts {"a b", "a c", "d"}, so "a" weighs ln 1.5 and all else ln 3.
    metric = CIDErD(frequencies=Path(__file__).with_name("frequencies-v1.safetensors"))
    a, other = math.log(1.5), math.log(3)
    expected = 2.5 * a**2 / (a**2 + other**2)
    assert metric.score(["a b"], [["a c"]])["cider_d"].item() == pytest.approx(expected)
    # "a b" was seen once, which weighs as much as never; only its key's presence shows that keys are unchanged.
    assert metric.frequencies.fingerprint == DocumentFrequencies.build({1: ["a b"], 2: ["a c"], 3: ["d"]}).fingerprint


def test_different_tables_have_different_signatures():
    tables = [DocumentFrequencies.build(predictions_and_references(make_samples(seed=seed))[1]) for seed in (0, 1)]
    assert scores(tables[0]) != scores(tables[1])
    assert CIDErD(frequencies=tables[0]).settings != CIDErD(frequencies=tables[1]).settings


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-1] + b"\x55", "checksum"),
        (lambda content: b"", "damaged"),
        (lambda content: pickle.dumps({}), "not a document frequencies file"),
        (lambda content: content.replace(b'"version":"1"', b'"version":"9"'), "version '9'.*Upgrade"),
    ],
)
def test_a_bad_file_is_named(tmp_path, damage, message):
    path = tmp_path / "table.safetensors"
    DocumentFrequencies.build(REFERENCES).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"table.safetensors.*{message}"):
        CIDErD(frequencies=path)


def test_mistakes_in_choosing_a_table():
    def with_tokenizer(tokenizer):
        metric = CIDErD(frequencies=DocumentFrequencies.build(REFERENCES), tokenizer=tokenizer)
        return metric.evaluate(["a dog"] * len(REFERENCES), list(map(list, REFERENCES.values())))

    with pytest.raises(FileNotFoundError, match="'coco_val' is not 'corpus', 'coco-val'"):
        CIDErD(frequencies="coco_val")
    with pytest.raises(TypeError, match=r"DocumentFrequencies\.build"):
        CIDErD(frequencies=REFERENCES)
    with pytest.raises(ValueError, match="at least two clips"):
        DocumentFrequencies.build({"a": ["a dog"]})
    with pytest.warns(UserWarning, match="counted with the tokenizer ptb"):
        assert with_tokenizer(str.split).corpus
    with pytest.warns(WithheldWarning, match="counted with the tokenizer ptb"):
        assert not with_tokenizer("unicode").corpus
    with pytest.warns(WithheldWarning, match="lack most words"):
        assert not CIDErD(frequencies=DocumentFrequencies.build(REFERENCES)).evaluate(["7"], [["7 " * 20]]).corpus


def test_a_table_of_another_vocabulary_gets_a_warning():
    with pytest.warns(UserWarning, match="lack most words of the references"):
        scores(DocumentFrequencies.build({"a": ["11 12 0"], "b": ["13 0"]}, tokenizer="none"))


def test_coco_val_has_the_size_of_the_usual_table():
    table = DocumentFrequencies.coco_val()
    assert table.documents == 40504
    # The oracle's tokenizer, looking into the next caption, treats a final "A." differently in a few captions.
    assert len(table) == pytest.approx(1_590_408, abs=20)


def test_a_pickle_of_self_critical_training_scores_as_in_the_oracle(data):
    path = data / "cider_df/msvd_val_ciderdf_words.pkl"
    predictions, references = msvd_val(data)
    captions = [predictions[name].lower().rstrip(".") for name in references]
    oracle = CiderScorer()
    for caption, clip in zip(captions, references.values(), strict=True):
        oracle += (caption, clip)
    # Both corpora have 100 clips, so only the counts need replacing.
    oracle.document_frequency = defaultdict(float, read_plainly(path)["document_frequency"])
    metric = CIDErD(frequencies=DocumentFrequencies.from_pickle(path), tokenizer="none")
    ours = metric.score(captions, list(references.values()))["cider_d"].tolist()
    assert ours == pytest.approx(oracle.compute_cider(), abs=1e-12)


def read_plainly(path):
    class OnlyDefaultDicts(pickle.Unpickler):
        def find_class(self, module, name):
            return {"defaultdict": defaultdict, "float": float}[name]

    with path.open("rb") as file:
        return OnlyDefaultDicts(file, encoding="latin1").load()


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_cannot_run_code(tmp_path):
    (tmp_path / "df.p").write_bytes(pickle.dumps({"ref_len": MakesAFolder(tmp_path / "ran")}))
    with pytest.raises(ValueError, match=r"df.p.*mkdir.*could run code"):
        DocumentFrequencies.from_pickle(tmp_path / "df.p")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({("a",): 1.0}, "Pass documents="),
        ({"document_frequency": {("a",): 1.0}, "ref_len": math.log(100)}, "logarithm"),
        ({"document_frequency": {("a",): 5.0}, "ref_len": 3}, r"entry \('a',\): 5.0"),
        ({"document_frequency": {"a b": 1.0}, "ref_len": 3}, "entry 'a b'"),
        ([1, 2], "no mapping"),
    ],
)
def test_a_pickle_of_something_else_is_explained(tmp_path, content, message):
    (tmp_path / "df.p").write_bytes(pickle.dumps(content))
    with pytest.raises(ValueError, match=f"df.p.*{message}"):
        DocumentFrequencies.from_pickle(tmp_path / "df.p")
