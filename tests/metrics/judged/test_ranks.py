"""No rank is left waiting for another's judge."""

import threading
import warnings
from unittest import mock

import torch

from capmetrics_lightning import CLAIR, CaptionEvaluator, CaptionWarning, Judge, RubricScore
from tests.callbacks.scripted import REFERENCES, Scripted, loader, make_ddp_trainer


def validate_with_one_rank_cut_off(rank, folder):
    evaluator = CaptionEvaluator(REFERENCES, [CLAIR(lambda prompt: "50" if rank else ""), "rouge_l"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make_ddp_trainer(folder, evaluator).validate(Scripted(), loader(), verbose=False)
    return list(evaluator.last_report.corpus), any("withheld" in str(warning.message) for warning in caught)


def test_all_ranks_withhold_alike(three_ranks, tmp_path):
    assert three_ranks.run(validate_with_one_rank_cut_off, tmp_path) == [(["rouge_l"], True)] * 3


def judge_slowly_on_the_first_rank(rank):
    gather, has_met_the_others = torch.distributed.all_gather, threading.Event()

    def all_gather(*arguments, **options):
        if spy.call_count > 6:
            has_met_the_others.set()
        return gather(*arguments, **options)

    def judge(prompt):
        return "50" if rank == 1 or (rank == 0 and has_met_the_others.wait(30)) else ""

    metric = CLAIR(Judge(judge, progress=0.01, retries=0))
    with mock.patch("torch.distributed.all_gather", side_effect=all_gather) as spy:
        metric.update(["a dog"], [["a dog"]], ids=["slow" if rank == 0 else "repeated"])
        return metric.report().samples["clair_own_prompt"]


def test_a_rank_keeps_up_with_collectives_while_it_waits_and_a_copy_with_a_verdict_is_kept(three_ranks):
    assert three_ranks.run(judge_slowly_on_the_first_rank) == [{"slow": 0.5, "repeated": 0.5}] * 3


def warn_on_the_rank_that_asks(rank, url):
    metric = RubricScore(Judge("m", base_url=url, cache=False), "It is apt.")
    if rank:
        metric.update(["a dog"], [["a dog"]], ids=["a"])
    with warnings.catch_warnings():
        warnings.simplefilter("error", CaptionWarning)
        try:
            return metric.compute().item()
        except CaptionWarning as warning:
            return type(warning).__name__


def test_a_warning_that_is_an_error_on_one_rank_leaves_no_other_waiting(two_ranks, server):
    assert two_ranks.run(warn_on_the_rank_that_asks, server.url) == [1, "ComparisonWarning"]
