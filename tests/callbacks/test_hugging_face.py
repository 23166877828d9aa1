import json
import os

import pytest
import torch
import transformers
import wandb
from PIL import Image
from transformers import EarlyStoppingCallback, Trainer, TrainingArguments

from capmetrics_lightning import (
    CaptionComputeMetrics,
    CaptionTrainerCallback,
    Report,
    VideoSegment,
    blind_baselines,
    evaluate,
)
from capmetrics_lightning.callbacks.hugging_face.model_inputs import ModelInputs
from tests.recipes.tiny_models import (
    CHAT_TEMPLATE,
    chat_model,
    make_tokenizer,
    sequence_to_sequence_model,
    vision_chat_model,
)
from tests.support.clips import write_clip
from tests.support.samples import make_samples, video
from tests.support.wandb_run import OfflineRun

METRICS = ["rouge_l", "cider_d"]
ROWS = [{"id": one["ids"], "scripted": one["captions"], "references": one["references"]} for one in make_samples()]
REFERENCES = {row["id"]: row["references"] for row in ROWS}
USUAL = evaluate({row["id"]: row["scripted"] for row in ROWS}, REFERENCES, METRICS)
PERFECT = evaluate({row["id"]: row["references"][0] for row in ROWS}, REFERENCES, METRICS)
QUIET = {"use_cpu": True, "disable_tqdm": True, "report_to": "none", "per_device_eval_batch_size": 2}


class Counter(torch.nn.Module):
    """Its weight goes up by 1 in each step, and there is one step an epoch."""

    def __init__(self):
        super().__init__()
        self.steps = torch.nn.Parameter(torch.zeros(()))

    def forward(self, labels):
        return {"loss": -self.steps + 0 * labels.sum()}


def perfect_after_two_steps(model, rows):
    return [row["references"][0] if round(model.steps.item()) == 2 else row["scripted"] for row in rows]


def make_trainer(folder, *callbacks, eval_dataset=None, **options):
    each_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch", "metric_for_best_model": "cider_d"}
    counting = {"optim": "sgd", "learning_rate": 1, "lr_scheduler_type": "constant", "max_grad_norm": 0}
    arguments = TrainingArguments(str(folder), **{**QUIET, **each_epoch, **counting, **options})
    data = [{"labels": 0.0}] * 2
    return Trainer(
        Counter(), arguments, train_dataset=data, eval_dataset=eval_dataset or data, callbacks=list(callbacks)
    )


def scripted(**options):
    return CaptionTrainerCallback(metrics=METRICS, **{"dataset": ROWS, "generate": perfect_after_two_steps, **options})


def test_the_floor_joins_the_result(tmp_path):
    result = make_trainer(tmp_path, scripted(floor=True)).evaluate()
    references = {row["id"]: row["references"] for row in ROWS}
    assert result["eval_floor_cider_d"] == blind_baselines(USUAL.captions, references, METRICS).floor["cider_d"]


def test_scores_reach_early_stopping_the_best_model_the_logs_and_the_result(tmp_path):
    callback = scripted(keep="best_and_last")
    trainer = make_trainer(
        tmp_path, EarlyStoppingCallback(2), callback, num_train_epochs=9, load_best_model_at_end=True
    )
    trainer.train()
    logged = [row["eval_cider_d"] for row in trainer.state.log_history if "eval_loss" in row]
    assert logged == [report.corpus["cider_d"] for report in (USUAL, PERFECT, USUAL, USUAL)]
    kept = map(Report.load, sorted(tmp_path.glob("captions/*.report.json")))
    assert [(report.epoch, report.step) for report in kept] == [(2, 2), (4, 4)]
    result = trainer.evaluate()
    assert (result["eval_cider_d"], result["eval_clips_scored"]) == (PERFECT.corpus["cider_d"], 11)
    assert callback.last_report == PERFECT
    assert (callback.last_report.epoch, callback.last_report.checkpoint) == (2, trainer.state.best_model_checkpoint)


def test_a_key_that_cannot_rank_stops_nothing_and_leaves_the_latest_model_as_the_best(tmp_path):
    rows = [{"references": [" ".join(f"w{clip}x{place}" for place in range(80))]} for clip in range(3)]

    def shortening(model, rows):
        return [" ".join(row["references"][0].split()[: 40 - round(model.steps.item())]) for row in rows]

    callback = scripted(dataset=rows, generate=shortening)
    trainer = make_trainer(
        tmp_path, callback, EarlyStoppingCallback(1), num_train_epochs=3, load_best_model_at_end=True
    )
    trainer.train()
    assert (trainer.state.global_step, trainer.state.best_global_step) == (3, 3)
    assert list(callback.last_report.captions) == ["0", "1", "2"]


def test_rows_belong_to_one_evaluation_set(tmp_path):
    data = [{"labels": 0.0}]
    trainer = make_trainer(tmp_path, scripted(), eval_dataset={"a": data, "b": data})
    assert [key for key in trainer.evaluate() if key.endswith("rouge_l")] == ["eval_rouge_l"]
    with pytest.warns(UserWarning, match="no rows for 'test'"):
        assert "test_cider_d" not in trainer.evaluate(data, metric_key_prefix="test")
    trainer = make_trainer(tmp_path, scripted(dataset={"a": ROWS[:3], "b": ROWS}), eval_dataset={"a": data, "b": data})
    assert trainer.evaluate().items() >= {"eval_a_clips_scored": 3, "eval_b_clips_scored": 11}.items()


def train_and_resume(rank, folder):
    if rank is not None:
        size = str(torch.distributed.get_world_size())
        os.environ.update(LOCAL_WORLD_SIZE=size, MASTER_ADDR="127.0.0.1", MASTER_PORT="0", OMP_NUM_THREADS="1")
    os.environ["WANDB_DIR"], seen = str(folder), []

    def generate(model, rows):
        seen.extend(row["id"] for row in rows)
        return perfect_after_two_steps(model, rows)

    options = {"report_to": "wandb", "restore_callback_states_from_checkpoint": True, "save_total_limit": 2}
    try:
        for epochs, resume in ((2, None), (3, True)):
            trainer = make_trainer(
                folder, scripted(generate=generate, table_rows=2), num_train_epochs=epochs, **options
            )
            trainer.train(resume_from_checkpoint=resume)
    finally:
        wandb.finish()
        del os.environ["WANDB_DIR"]
    return trainer.state.best_model_checkpoint, len(seen)


def fail_on_the_second_rank(rank, folder):
    def generate(model, rows):
        if rank == 1:
            raise MemoryError("no room to generate")
        return perfect_after_two_steps(model, rows)

    with pytest.raises((MemoryError, RuntimeError)) as caught:
        make_trainer(folder, scripted(generate=generate)).evaluate()
    return str(caught.value)


def forget_accelerate(rank):
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
    for name in ("LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
        os.environ.pop(name, None)


def test_two_processes_log_the_scores_of_one_and_resume(two_ranks, tmp_path):
    # Each pass has six batches, of which the last has one clip.
    best = str(tmp_path / "checkpoint-2")
    assert two_ranks.run(train_and_resume, tmp_path) == [(best, 3 * 6), (best, 3 * 5)]
    run = OfflineRun(tmp_path)
    scores = [(row["train/global_step"], row["eval/cider_d"]) for row in run.history if "eval/cider_d" in row]
    assert scores == [(step, report.corpus["cider_d"]) for step, report in enumerate((USUAL, PERFECT, USUAL), 1)]
    assert run.config["eval/signature"] == USUAL.signature
    assert (run.summary["best/eval/cider_d"], run.summary["best_epoch/eval/cider_d"]) == (PERFECT.corpus["cider_d"], 2)
    assert [sum(histogram["values"]) for histogram in run.values("eval/histogram/cider_d")] == [11] * 3
    followed = run.tables("eval/followed_clips")[-1]
    assert [row["epoch"] for row in followed] == [1, 1, 2, 2, 3, 3]
    assert all(row["references"].split("\n") == REFERENCES[row["id"]] for row in followed)
    assert len(run.tables("eval/worst_clips")) == 3

    errors = two_ranks.run(fail_on_the_second_rank, tmp_path)
    assert errors == ["Caption evaluation failed on rank 1. MemoryError: no room to generate", "no room to generate"]
    two_ranks.run(forget_accelerate)


def test_tensorboard_and_mlflow_get_the_scores_and_the_captions(tmp_path, monkeypatch, mlflow_store):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    make_trainer(tmp_path, scripted(), report_to=["tensorboard", "mlflow"], num_train_epochs=2).train()
    from tests.callbacks.test_loggers import read_tensorboard

    events = read_tensorboard(tmp_path / "runs/captions")
    expected = [USUAL.corpus["cider_d"], PERFECT.corpus["cider_d"]]
    assert [event.value for event in events.Scalars("eval/cider_d")] == pytest.approx(expected)
    assert [event.step for event in events.Histograms("eval/histogram/cider_d")] == [1, 2]
    assert [one.value for one in mlflow_store.history("eval_cider_d")] == expected
    assert len(json.loads(mlflow_store.artifact("eval/worst_clips.json"))["data"]) == 16


def test_a_logger_gets_the_scores_once_wherever_it_stands(tmp_path):
    class Logger(transformers.TrainerCallback):
        def __init__(self):
            self.seen = []

        def on_log(self, args, state, control, logs=None, **parts):
            self.seen += [(state.global_step, logs["eval_cider_d"])] if "eval_cider_d" in logs else []

    class Demanding(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs=None, **parts):
            assert "eval_cider_d" not in logs or "eval_loss" in logs

    before, after = Logger(), Logger()
    with pytest.warns(UserWarning, match="could not give the scores to Demanding"):
        make_trainer(tmp_path, Demanding(), before, scripted(), after, num_train_epochs=2).train()
    assert before.seen == after.seen == [(1, USUAL.corpus["cider_d"]), (2, PERFECT.corpus["cider_d"])]


def test_generation_that_runs_out_of_memory_gets_the_room_of_the_metrics_models(tmp_path, monkeypatch):
    calls = []

    def generate(model, rows):
        calls.append("generate")
        if len(calls) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return perfect_after_two_steps(model, rows)

    monkeypatch.setattr(f"{CaptionTrainerCallback.__module__}.offload_models", lambda: calls.append("offload"))
    assert make_trainer(tmp_path, scripted(generate=generate)).evaluate()["eval_cider_d"] == USUAL.corpus["cider_d"]
    assert calls[:4] == ["generate", "generate", "offload", "generate"]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"with an 'id'.*\['clip_id'\]"):
        scripted(dataset=[{"clip_id": 1}])
    with pytest.warns(UserWarning, match="eval_strategy is 'no'"):
        make_trainer(tmp_path, scripted(), eval_strategy="no", save_strategy="no", max_steps=1).train()
    trainer = make_trainer(tmp_path, scripted(generate=None))
    with pytest.raises(ValueError, match="processing_class"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_lightning_s_callback_points_to_the_right_one(tmp_path):
    from capmetrics_lightning import CaptionEvaluator

    with pytest.raises(TypeError, match="use CaptionTrainerCallback"):
        make_trainer(tmp_path, CaptionEvaluator())


# The default generation, against the model called on one row at a time.

PROMPTS = ["a red square moves left", "blue", "ring right ring"]
TRUTH = {str(number): ["a red ring moves", "blue square left"] for number in range(3)}
SHORT = {"max_new_tokens": 5}


def captions_of(folder, model, processor, rows, **options):
    rows = [{"id": number, **row} for number, row in enumerate(rows)]
    callback = CaptionTrainerCallback(TRUTH, ["rouge_l"], dataset=rows, generation=SHORT, **options)
    data = [{"input_ids": [2, 3], "labels": [2, 3]}]
    Trainer(
        model,
        TrainingArguments(str(folder), **QUIET),
        transformers.default_data_collator,
        eval_dataset=data,
        processing_class=processor,
        callbacks=[callback],
    ).evaluate()
    return list(callback.last_report.captions.values())


def by_hand(model, processor, **inputs):
    inputs = processor(**inputs, return_tensors="pt")
    inputs.pop("token_type_ids", None)
    (output,) = model.generate(**inputs, **SHORT)
    start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    return processor.decode(output[start:], skip_special_tokens=True)


def test_a_chat_model_sees_neither_the_answer_nor_its_prompt_in_the_caption(tmp_path):
    model, tokenizer = chat_model()
    expected = [by_hand(model, tokenizer, text=f"user {prompt} <end> assistant") for prompt in PROMPTS]
    turns = [[{"role": "user", "content": prompt}, {"role": "assistant", "content": "blue"}] for prompt in PROMPTS]
    assert len(set(expected)) > 1
    assert captions_of(tmp_path, model, tokenizer, [{"messages": chat} for chat in turns]) == expected
    assert captions_of(tmp_path, model, tokenizer, [{"prompt": chat[:1]} for chat in turns]) == expected
    plain = [by_hand(model, tokenizer, text=prompt) for prompt in PROMPTS]
    assert captions_of(tmp_path, model, tokenizer, [{"prompt": prompt} for prompt in PROMPTS]) == plain
    with pytest.raises(ValueError, match=r"no prompt.*input_ids"):
        captions_of(tmp_path, model, tokenizer, [{"input_ids": [2, 3]}])


@pytest.mark.parametrize("takes_videos", [False, True], ids=["frames as images", "videos"])
def test_a_vision_model_sees_each_clip(tmp_path, takes_videos):
    model, processor = vision_chat_model(takes_videos=takes_videos)
    clips = [[Image.fromarray(frame.transpose(1, 2, 0)) for frame in video(0, number)] for number in range(3)]
    for number, frames in enumerate(clips):
        (tmp_path / f"clips/{number}").mkdir(parents=True)
        for position, frame in enumerate(frames):
            frame.save(tmp_path / f"clips/{number}/{position}.png")
    text = f"user {'<video>' if takes_videos else '<image> <image>'} blue <end> assistant"
    media = "videos" if takes_videos else "images"
    expected = [by_hand(model, processor, text=[text], **{media: [frames[::2]]}) for frames in clips]
    assert len(set(expected)) > 1
    options = {"prompt": "blue", "num_frames": 2}
    assert captions_of(tmp_path, model, processor, [{}] * 3, videos=tmp_path / "clips", **options) == expected
    rows = [{"video": str(tmp_path / f"clips/{number}")} for number in range(3)]
    assert captions_of(tmp_path, model, processor, rows, **options) == expected
    if not takes_videos:
        assert captions_of(tmp_path, model, processor, [{"images": one[::2]} for one in clips], **options) == expected


def test_a_model_that_is_told_the_time_gets_that_of_the_sampled_frames(tmp_path):
    tokenizer = make_tokenizer()
    tokenizer.image_token, tokenizer.video_token = "<image>", "<video>"
    size = {"size": {"shortest_edge": 56**2, "longest_edge": 56**2}}
    parts = transformers.Qwen2VLImageProcessor(**size), tokenizer, transformers.Qwen2VLVideoProcessor(**size)
    processor = transformers.Qwen2_5_VLProcessor(*parts, chat_template=CHAT_TEMPLATE)
    # The four frames are those at 0, 1, 2 and 3 s, or at 1, 1.5, 2 and 2.5 s. A step of Qwen's grid takes two.
    path = write_clip(tmp_path / "clip.mp4", 31, fps=10)
    rows = [{"id": 0, "video": path}, {"id": 1, "video": VideoSegment(path, 1, 2.55)}]
    inputs = ModelInputs("a", None, 4)(chat_model()[0], processor, rows)
    assert torch.as_tensor(inputs["second_per_grid_ts"]).tolist() == pytest.approx([2, 1])


@pytest.mark.parametrize("in_batches", [False, True])
def test_seq2seq_trainer_with_the_callback_and_with_compute_metrics(tmp_path, in_batches):
    model, tokenizer = sequence_to_sequence_model()
    captions = {str(number): by_hand(model, tokenizer, text=prompt) for number, prompt in enumerate(PROMPTS)}
    references = {name: [prompt, "a ring"] for name, prompt in zip(captions, PROMPTS, strict=True)}
    assert any(captions.values())
    data = [{"id": name, **tokenizer(texts[0], text_target=texts[0])} for name, texts in references.items()]
    model.generation_config.max_new_tokens = SHORT["max_new_tokens"]

    def run(compute_metrics, *callbacks):
        arguments = transformers.Seq2SeqTrainingArguments(
            str(tmp_path), predict_with_generate=True, batch_eval_metrics=in_batches, **QUIET
        )
        return transformers.Seq2SeqTrainer(
            model,
            arguments,
            transformers.DataCollatorForSeq2Seq(tokenizer, model),
            eval_dataset=data,
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
            callbacks=list(callbacks),
        ).evaluate()

    compute = CaptionComputeMetrics(references, METRICS, decode=tokenizer, ids=list(references))
    callback = CaptionTrainerCallback(references, METRICS, dataset=data, prefix="own")
    result, expected = run(compute, callback), evaluate(captions, references, METRICS)
    assert compute.last_report == callback.last_report == expected
    assert result["eval_rouge_l"] == result["eval_own_rouge_l"] == expected.corpus["rouge_l"]
    against_labels = CaptionComputeMetrics(metrics=METRICS, decode=tokenizer)
    run(against_labels)
    assert against_labels.last_report == evaluate(
        captions, {name: one[:1] for name, one in references.items()}, METRICS
    )
    with pytest.raises(ValueError, match="evaluated 3 rows, and ids= has 2"):
        run(CaptionComputeMetrics(references, METRICS, decode=tokenizer, ids=["0", "1"]))
    with pytest.raises(ValueError, match="another order"):
        run(CaptionComputeMetrics(references, METRICS, decode=tokenizer, ids=["1", "0", "2"]))


def test_compute_metrics_refuses_logits():
    compute = CaptionComputeMetrics(metrics=METRICS, decode=chat_model()[1])
    with pytest.raises(TypeError, match="predict_with_generate"):
        compute(transformers.EvalPrediction(torch.zeros(1, 2, 3).numpy(), torch.zeros(1, 2).long().numpy()))


def test_the_manual_s_example_with_sft_trainer(tmp_path, monkeypatch, pytestconfig):
    from datasets import Dataset

    page, example = (pytestconfig.rootpath / "docs/other-trainers.md").read_text(encoding="utf-8"), {}
    exec(page.split("```python")[1].split("```")[0], example)
    answers = {"red": "a red ring moves", "blue": "a blue square left"}
    rows = Dataset.from_list(
        [
            {"id": prompt, "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]}
            for prompt, answer in answers.items()
        ]
    )
    references = {name: [answer] for name, answer in answers.items()}
    monkeypatch.chdir(tmp_path)
    options = {"learning_rate": 0.02, "num_train_epochs": 3, "per_device_train_batch_size": 2, "bf16": False, **QUIET}
    best, report = example["fine_tune"](*chat_model(), rows.repeat(20), rows, references, **options)
    assert (best, report.captions) == (pytest.approx(10), answers)
