import json
import warnings

import lightning.pytorch
import pytest
import pytorch_lightning
from torch.utils.data import DataLoader, DistributedSampler

from capmetrics_lightning import CaptionWriter, RougeL, collate_captions, load_predictions
from tests.callbacks.scripted import SAMPLES, OldNamespaceScripted, Scripted, loader, make_ddp_trainer, make_trainer
from tests.callbacks.test_distributed import Shard

EXPECTED = {str(sample["ids"]): sample["captions"] for sample in SAMPLES}


class Predicts:
    def predict_step(self, batch, batch_idx, dataloader_idx=0):
        return {"ids": batch["ids"], "captions": batch["captions"]}


class Predictor(Predicts, Scripted):
    pass


class OldNamespacePredictor(Predicts, OldNamespaceScripted):
    pass


@pytest.mark.parametrize(
    ("namespace", "module"), [(lightning.pytorch, Predictor), (pytorch_lightning, OldNamespacePredictor)]
)
def test_both_formats(tmp_path, namespace, module):
    writers = CaptionWriter(tmp_path / "out/coco.json"), CaptionWriter(tmp_path / "plain.json", format="plain")
    trainer = make_trainer(tmp_path, *writers, namespace=namespace)
    trainer.predict(module(), loader())
    trainer.predict(module(), loader([{"ids": 8, "captions": "a café"}, {"ids": 7, "captions": ""}]))
    assert json.loads((tmp_path / "out/coco.json").read_text()) == [
        {"image_id": 7, "caption": ""},
        {"image_id": 8, "caption": "a café"},
    ]
    assert json.loads((tmp_path / "plain.json").read_text()) == {"7": "", "8": "a café"}
    assert load_predictions(tmp_path / "out/coco.json") == load_predictions(tmp_path / "plain.json")


def test_each_dataloader_gets_a_file(tmp_path):
    make_trainer(tmp_path, CaptionWriter(tmp_path / "c.json")).predict(Predictor(), [loader(), loader(SAMPLES[:1])])
    assert [len(load_predictions(tmp_path / f"c-{index}.json")) for index in (0, 1)] == [len(SAMPLES), 1]


def test_a_conflict_is_warned_of_and_settled_as_the_metrics_settle_it(tmp_path):
    captions = ["a dog", "a cat", "rain", "a dog"]
    with pytest.warns(UserWarning, match="another caption"):
        scored = RougeL().evaluate(captions, [["a"]] * 4, ids=["x"] * 4).captions
    samples = loader([{"ids": "x", "captions": caption} for caption in captions])
    with pytest.warns(UserWarning, match="1 ids were predicted with different captions: 'x'"):
        make_trainer(tmp_path, CaptionWriter(tmp_path / "c.json")).predict(Predictor(), samples)
    assert load_predictions(tmp_path / "c.json") == scored


def test_mistakes(tmp_path):
    class ReturnsList(Scripted):
        def predict_step(self, batch, batch_idx):
            return batch["captions"]

    with pytest.raises(ValueError, match=r"CaptionWriter needs predict_step to return.*not list"):
        make_trainer(tmp_path, CaptionWriter(tmp_path / "c.json")).predict(ReturnsList(), loader())
    with pytest.raises(ValueError, match="name of a local file"):
        CaptionWriter(tmp_path)
    assert not (tmp_path / "c.json").exists()


def predict(rank, folder, arrangement):
    samples = [[], SAMPLES[:1], SAMPLES[1:]][rank]
    module = Predictor()
    module.allow_zero_length_dataloader_with_multiple_devices = True
    if arrangement == "error":
        samples = [{"ids": rank, "captions": 5 if rank == 1 else "a dog"}]
    data = {
        "lightning's sampler": loader(),
        "padded": DataLoader(SAMPLES, 2, sampler=DistributedSampler(SAMPLES), collate_fn=collate_captions),
        "empty stream": DataLoader(Shard(samples), 2, collate_fn=collate_captions),
    }.get(arrangement, loader(samples))
    writer = CaptionWriter(folder / "c.json")
    trainer = make_ddp_trainer(folder, writer, use_distributed_sampler=arrangement == "lightning's sampler")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*different captions")
            trainer.predict(module, data)
    except (TypeError, RuntimeError) as error:
        return str(error)
    return load_predictions(folder / "c.json")


@pytest.mark.parametrize("arrangement", ["lightning's sampler", "padded", "empty stream", "length 0"])
def test_every_rank_finds_the_whole_file(three_ranks, tmp_path, arrangement):
    assert three_ranks.run(predict, tmp_path, arrangement) == [EXPECTED] * 3


def test_one_rank_s_error_is_raised_on_all(three_ranks, tmp_path):
    assert all("must be one string" in message for message in three_ranks.run(predict, tmp_path, "error"))
