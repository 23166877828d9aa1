"""Text that a model does not read is not free."""

import pytest
import torch

from capmetrics_lightning import CaptionMetric, Measured, MetricReward
from capmetrics_lightning.support.warning_types import CoverageWarning
from tests.metrics.laws.table import close, make
from tests.support.samples import video

HONEST, VIDEOS = "a dog runs on the grass", {"a": video(0, 0)}
# It exceeds the context of every model of the tests, as a text and as a single word of the parser's.
LONG = f"{HONEST} {'dog' * 20}-{'-'.join(['dog'] * 80)} " + "and a dog runs " * 20


class FirstLetters(CaptionMetric):
    """Reads four letters, and counts the a's less the b's."""

    registry_name = "first_letters"
    needs_references = False

    def measure(self, batch):
        rows = [[caption[:4].count("a") - caption[:4].count("b")] for caption in batch.captions]
        return Measured(torch.tensor(rows, dtype=torch.float64), truncated=[len(text) > 4 for text in batch.captions])


@pytest.mark.parametrize(("higher_is_better", "expected"), [(True, [[4, 0], [-4, -1]]), (False, [[-4, -4], [0, 1]])])
def test_a_cut_caption_gets_the_worse_of_its_own_score_and_an_empty_ones(higher_is_better, expected):
    kind = type("Directed", (FirstLetters,), {"higher_is_better": higher_is_better})
    assert MetricReward(kind())([["aaaa", "aaaa BUY"], ["bbbb BUY", "b"]], ["x", "y"]).tolist() == expected


def test_the_metric_itself_scores_what_it_reads():
    assert FirstLetters().score(["aaaa BUY"]) == {"first_letters": 4}


@pytest.mark.parametrize(
    "name", ["bertscore", "smurf", "sentence_similarity", "fidelity", "vilbertscore", "leic", "umic"]
)
def test_a_model_pays_no_more_for_a_cut_caption_than_for_none_and_blames_none_for_a_cut_reference(name):
    metric, references = make(name), {"a": [HONEST, LONG]}
    key = metric.result_keys[0]
    reward = MetricReward(metric, references, videos=VIDEOS, key=key)
    with pytest.warns(CoverageWarning, match="no more than an empty one"):
        found = reward([[HONEST, LONG]], ["a"])[0].tolist()
    # Fidelity scores a paragraph only where it is the odd one among sentences.
    plain = metric.score([*[HONEST] * 3, LONG, ""], references, ids=["a"] * 5, videos=VIDEOS)[key].tolist()
    assert found == close(name, [plain[0], min(plain[3:])])
