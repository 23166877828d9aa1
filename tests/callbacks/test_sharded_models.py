"""Qwen-VL, fine-tuned from a Dataset of conversations on two processes, against the same job on one."""

import os
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest
import torch
import transformers
from accelerate import DistributedType
from accelerate.state import AcceleratorState
from datasets import Dataset
from PIL import Image

from capmetrics_lightning import CaptionTrainerCallback, evaluate, read_frames
from tests.support.clips import write_clip
from tests.support.samples import video
from tests.support.tiny_qwen import qwen

PROMPTS = ["a red square", "blue", "ring right ring", "left", "a blue ring moves"]
ANSWERS = ["a red ring moves", "blue square left", "a ring", "red square moves right", "a blue ring"]
TRUTH = {str(number): [answer] for number, answer in enumerate(ANSWERS)}
SHORT = {"max_new_tokens": 6}


def conversation(number, *blocks):
    question = {"role": "user", "content": [*blocks, {"type": "text", "text": PROMPTS[number]}]}
    return [question, {"role": "assistant", "content": [{"type": "text", "text": ANSWERS[number]}]}]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """In batches of one, two ranks get two videos, then a video and no media, and then a picture and nothing."""
    folder = tmp_path_factory.mktemp("media")
    Image.fromarray(video(0, 4)[0].transpose(1, 2, 0)).save(folder / "4.png")
    clips = [write_clip(folder / f"{number}.mp4", 7 + 12 * number, fps=2) for number in range(3)]
    blocks = [[{"type": "video", "video": str(clip)}] for clip in clips]
    blocks += [[], [{"type": "image", "image": str(folder / "4.png")}]]
    return [{"id": str(number), "messages": conversation(number, *own)} for number, own in enumerate(blocks)]


def inputs_by_hand(processor, messages, **options):
    """The clips have two frames a second, and the four that are shown are evenly spaced."""
    messages = [
        {**turn, "content": [{key: one for key, one in block.items() if one} for block in turn["content"]]}
        for turn in messages
    ]
    first, media = messages[0]["content"][0], {}
    if "image" in first:
        media = {"images": [Image.open(first["image"])]}
    if "video" in first:
        last = 6 + 12 * int(first["video"][-5])
        timing = {"total_num_frames": 4, "fps": 2 * 3 / last, "frames_indices": [0, 1, 2, 3]}
        media = {"videos": [read_frames(first["video"], 4)], "video_metadata": [timing], "do_sample_frames": False}
    text = processor.apply_chat_template(messages, tokenize=False, **options)
    return dict(processor(text=[text], **media, return_tensors="pt"))


@contextmanager
def accelerate_on_the_cpu(rank):
    """Accelerate turns FSDP on only for accelerators. All that follows from that works on the CPU."""
    start = AcceleratorState.__init__

    def with_fsdp(self, *args, fsdp_plugin=None, **kwargs):
        start(self, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin is not None:
            self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, fsdp_plugin

    group = {"LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "OMP_NUM_THREADS": "1"}
    group |= {"ACCELERATE_TORCH_DEVICE": "cpu"}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, {} if rank is None else group))
        stack.enter_context(mock.patch.object(AcceleratorState, "__init__", with_fsdp))
        stack.callback(AcceleratorState._reset_state, reset_partial_state=True)
        yield


def make_trainer(rank, folder, rows, version, fsdp, lora, **options):
    model, processor = qwen(version)
    if lora:
        import peft

        torch.manual_seed(0)
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"]))

    def collate(batch):
        inputs = inputs_by_hand(processor, batch[0]["messages"])
        return inputs | {"labels": inputs["input_ids"]}

    options |= {"optim": "sgd", "learning_rate": 0.05, "max_grad_norm": 0, "max_steps": 2, "save_strategy": "no"}
    options |= {"eval_strategy": "steps", "eval_steps": 1, "per_device_eval_batch_size": 1, "report_to": "none"}
    options |= {"per_device_train_batch_size": 1, "remove_unused_columns": False, "label_names": ["labels"]}
    if fsdp and rank is not None:
        options |= {"fsdp": "full_shard auto_wrap" if fsdp == 1 else True}
        options |= {"fsdp_config": {"version": fsdp, "sync_module_states": False}}
    arguments = transformers.TrainingArguments(str(folder), use_cpu=True, disable_tqdm=True, **options)
    data = Dataset.from_list(rows)
    callback = CaptionTrainerCallback(TRUTH, ["rouge_l", "cider_d"], dataset=data, num_frames=4, generation=SHORT)
    # Every rank trains on the same row, so that one process takes the same steps.
    same = {"train_dataset": data.select([0] * 4), "eval_dataset": data.select([0] * 2)}
    return transformers.Trainer(model, arguments, collate, **same, processing_class=processor, callbacks=[callback])


def last_report(trainer):
    return next(one for one in trainer.callback_handler.callbacks if hasattr(one, "last_report")).last_report


def fine_tune(rank, folder, rows, version, fsdp, lora):
    with accelerate_on_the_cpu(rank):
        trainer = make_trainer(rank, folder, rows, version, fsdp, lora)
        trainer.train()
        classes = [kind.__name__ for kind in type(trainer.model_wrapped).__mro__]
        assert rank is None or ["DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule"][fsdp] in classes
        scores = [row["eval_cider_d"] for row in trainer.state.log_history if "eval_loss" in row]
        return scores, dict(last_report(trainer).captions)


def evaluate_only(rank, folder, rows, version, fsdp, lora, options):
    with accelerate_on_the_cpu(rank):
        trainer = make_trainer(rank, folder, rows, version, fsdp, lora, **options)
        trainer.evaluate()
        return dict(last_report(trainer).captions)


@pytest.mark.parametrize("version", ["2_5", "3"])
def test_each_conversation_of_a_dataset_gives_the_caption_of_the_model_called_by_hand(tmp_path, rows, version):
    (model, processor), expected = qwen(version), {}
    for row in rows:
        inputs = inputs_by_hand(processor, row["messages"][:1], add_generation_prompt=True)
        (output,) = model.generate(**inputs, **SHORT)
        expected[row["id"]] = processor.decode(output[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert len(set(expected.values())) > 2
    assert evaluate_only(None, tmp_path, rows, version, 0, False, {}) == evaluate(expected, TRUTH, ["rouge_l"]).captions


@pytest.mark.parametrize("version", ["2_5", "3"])
@pytest.mark.parametrize(("fsdp", "lora"), [(1, False), (2, False), (0, True), (1, True), (2, True)])
def test_two_processes_give_the_scores_of_one(two_ranks, tmp_path, rows, version, fsdp, lora):
    alone = fine_tune(None, tmp_path, rows, version, fsdp, lora)
    assert len(alone[0]) == 2
    assert min(alone[0]) > 0
    assert two_ranks.run(fine_tune, tmp_path, rows, version, fsdp, lora) == [alone, alone]


def test_fsdp1_is_scored_without_training_too(two_ranks, tmp_path, rows):
    alone = evaluate_only(None, tmp_path, rows, "2_5", 1, True, {})
    assert two_ranks.run(evaluate_only, tmp_path, rows, "2_5", 1, True, {}) == [alone, alone]
    first, second = two_ranks.run(evaluate_only, tmp_path, rows, "2_5", 1, True, {"bf16": True})
    assert first == second
    assert list(first) == list(TRUTH)


def train_until_the_error(rank, folder, rows, fsdp):
    with accelerate_on_the_cpu(rank):
        trainer = make_trainer(rank, folder, rows, "3", fsdp, False)
        with pytest.raises(Exception, match=r"missing\.mp4") as caught:
            trainer.train()
        return repr(caught.value), trainer.state.global_step


@pytest.mark.parametrize("fsdp", [0, 1, 2])
def test_a_bad_row_raises_the_same_error_on_both_ranks(two_ranks, tmp_path, rows, fsdp):
    bad = {"id": "1", "messages": conversation(1, {"type": "video", "video": str(tmp_path / "missing.mp4")})}
    first, second = two_ranks.run(train_until_the_error, tmp_path, [rows[0], bad, *rows[2:]], fsdp)
    assert first == second
    assert "on rank" not in first[0]


def test_the_check_before_training_runs_on_sharded_weights(two_ranks, tmp_path, rows):
    bad = {"id": "0", "messages": conversation(0, {"type": "video", "video": str(tmp_path / "missing.mp4")})}
    assert [step for _, step in two_ranks.run(train_until_the_error, tmp_path, [bad], 1)] == [0, 0]
