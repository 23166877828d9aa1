import json
from pathlib import Path

import pytest

from tests.support.spacy_models import require_pipeline


@pytest.fixture(autouse=True)
def _one_reference_a_clip(run):
    require_pipeline()
    Path("single.json").write_text(json.dumps({"a": ["a cat is chasing a dog"], "b": ["a man is riding a horse"]}))


def test_the_table_counts_the_pairs_of_every_kind(run):
    output = run("probe single.json --no-hold-out -m bleu --kinds swapped_roles,changed_color --x100 --digits 0").stdout
    rows = [line.split() for line in output.splitlines()]
    # A swap keeps the words and breaks a bigram.
    for row in (["pairs", "2", "0"], ["bleu_1", "50", "-"], ["bleu_2", "100", "-"]):
        assert row in rows
    assert "A tie counts half" in output


def test_json_lists_the_pairs(run):
    content = json.loads(run("probe single.json --no-hold-out -m rouge_l --kinds negation --json").stdout)
    assert (content["format"], content["version"], content["pairs"]) == ("capmetrics-probes", 1, {"negation": 2})
    assert content["results"]["rouge_l"] == {
        "accuracy": {"negation": 1},
        "ties": {"negation": 0},
        "pairs": {"negation": 2},
    }
    assert {pair["corrupted"] for pair in content["probes"]} == {
        "a cat is not chasing a dog",
        "a man is not riding a horse",
    }


@pytest.mark.parametrize(
    ("flags", "message"), [("", "Pass --no-hold-out"), ("--kinds swap", "The kinds of probe are swapped_roles")]
)
def test_mistakes_name_the_remedy(run, flags, message):
    assert message in run(f"probe single.json -m bleu {flags}", status=1).stderr
