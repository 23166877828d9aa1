import json
from pathlib import Path

import pytest

from capmetrics_lightning import LCEval
from capmetrics_lightning.scoring.names import METRICS
from capmetrics_lightning.scoring.registry import metric_class
from tests.metrics.learned.test_nneval_and_lceval import HUMAN, MACHINE
from tests.support.spacy_models import require_pipeline


@pytest.fixture(autouse=True)
def _files(run):
    Path("human.json").write_text(json.dumps(HUMAN))
    Path("machine.json").write_text(json.dumps(MACHINE))


def test_it_offers_every_learned_metric():
    offered = {name for name in METRICS if metric_class(name).can_be_fitted}
    assert offered == {name for name, home in METRICS.items() if home.startswith("learned.")}


def test_it_fits_as_python_does_and_prints_the_flags_that_score_with_the_file(run):
    require_pipeline("en_core_web_md")
    schedule = "--epochs 3 --batch-size 8 --learning-rate 0.1 --seed 4"
    files = "human.json --machine-captions machine.json -o 'new/my weights'"
    printed = run(f"fit lceval {files} --set lceval.hidden_layer=true {schedule}").stdout
    flags = printed.partition("Score with: ")[2]
    scored = json.loads(run(f"score machine.json human.json --json {flags}").stdout)
    metric = LCEval(hidden_layer=True)
    metric.fit(HUMAN, machine_captions=MACHINE, epochs=3, batch_size=8, learning_rate=0.1, seed=4)
    assert scored["corpus"] == pytest.approx(metric.evaluate(list(MACHINE.values()), list(HUMAN.values())).corpus)
    assert [path.name for path in Path("new").iterdir()] == ["my weights"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("bleu human.json -o w", 2, "'bleu' cannot be fitted"),
        ("nneval human.json -o machine.json --machine-captions machine.json", 2, "would replace another file"),
        ("nneval human.json -o human.json/w", 2, "is not a folder"),
        ("nneval human.json -o w --set nneval.weights=old", 2, "starts from a new network"),
        ("nneval human.json -o w", 1, "Pass --machine-captions."),
        ("nneval human.json -o w --machine-captions machine.json --videos .", 1, "Leave out --videos."),
        ("nneval human.json -o w --machine-captions half.json", 1, "No machine caption belongs"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, line, status, message):
    require_pipeline("en_core_web_md")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(f"fit {line}", status=status).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
