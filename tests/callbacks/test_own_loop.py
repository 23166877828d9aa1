"""``CaptionScorer`` under plain torch, Fabric and Accelerate, and the hooks for lmms-eval."""

import json
import os

import pytest
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import LightningEnvironment

from capmetrics_lightning import CaptionScorer, LmmsEvalHooks
from tests.callbacks.scripted import METRICS, REFERENCES, SAMPLES, expected_report, loader


def scored(batches, scorer=None):
    scorer = scorer or CaptionScorer(REFERENCES, METRICS)
    with torch.inference_mode():
        for batch in batches:
            scorer.update(batch["captions"], batch["references"], ids=batch["ids"])
        return scorer.report()


def test_each_report_starts_afresh():
    scorer = CaptionScorer(metrics=METRICS)
    assert scored(loader(), scorer) == expected_report()
    assert scored(loader(SAMPLES[:3]), scorer) == expected_report(SAMPLES[:3])
    with pytest.raises(ValueError, match="nothing to score"):
        scorer.report()


def in_a_loop(rank, framework):
    if framework == "torch":
        return scored(loader([[], SAMPLES][rank])).samples
    if framework == "fabric":
        fabric = Fabric(accelerator="cpu", strategy="ddp", devices=2, plugins=[LightningEnvironment()])
        fabric.launch()
        data = fabric.setup_dataloaders(loader(batch_size=2))
    else:
        from accelerate import Accelerator

        os.environ.update(LOCAL_WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="0", OMP_NUM_THREADS="1")
        data = Accelerator(cpu=True).prepare(loader(batch_size=2))
    assert len(data) == 3
    return scored(data).samples


@pytest.mark.parametrize("framework", ["torch", "fabric", "accelerate"])
def test_every_rank_gets_the_report_of_one_process(two_ranks, framework):
    assert two_ranks.run(in_a_loop, framework) == [expected_report().samples] * 2


def with_a_failing_rank(rank):
    scorer = CaptionScorer(REFERENCES, METRICS)
    with scorer.holding_errors():
        scorer.update(["a dog"][: 1 // rank], ids=[SAMPLES[0]["ids"]])
    with pytest.raises((ZeroDivisionError, RuntimeError), match="by zero"):
        scorer.report()
    alone = scored(loader(), CaptionScorer(REFERENCES, METRICS, distributed=False)) if rank else None
    return scored(loader(SAMPLES[rank::2]), scorer), alone


def test_an_error_is_raised_on_all_ranks_and_the_next_pass_works(two_ranks):
    assert two_ranks.run(with_a_failing_rank) == [(expected_report(), None), (expected_report(), expected_report())]


@pytest.mark.parametrize("id_field", [None, "ids"])
def test_the_hooks_for_lmms_eval_give_corpus_scores(id_field):
    hooks = LmmsEvalHooks(METRICS, id_field=id_field, clean=True)
    entries = [json.loads(json.dumps(hooks.process_results(doc, [doc["captions"] + "</s>"]))) for doc in SAMPLES]
    scores = {key: hooks.aggregation(key)([entry[key] for entry in entries]) for key in entries[0]}
    assert scores == pytest.approx(expected_report().corpus)
    with pytest.raises(ValueError, match=r"references_field= to one of \['caption'\]"):
        hooks.process_results({"caption": "a dog"}, ["a cat"])


def test_rows_that_wait_to_be_counted_are_all_scored():
    references = {f"v{number}": [f"a dog runs to tree{number}"] for number in range(2500)}
    scorer, ids = CaptionScorer(references, ["rouge_l"]), list(references)
    for start in range(0, len(ids), 100):
        batch = ids[start : start + 100]
        scorer.update([references[name][0] if start % 500 else "rain" for name in batch], ids=batch)
    report = scorer.report()
    assert (report.counts["scored"], report.corpus) == (2500, {"rouge_l": 0.8})
