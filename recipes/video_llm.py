"""Fine-tune a vision-language model to caption your videos or images, then improve it with GRPO.

    python recipes/video_llm.py FOLDER train.json val.json [--model HuggingFaceTB/SmolVLM-256M-Instruct]

The two files hold references, in any layout that References.load reads, and FOLDER has a video or image for each id.
For several GPUs, start it with `accelerate launch` or `torchrun`.
"""

import argparse
import gc
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from capmetrics_lightning import (
    CaptionTrainerCallback,
    CIDErDReward,
    CLIPScoreReward,
    References,
    RewardMix,
    TRLReward,
    read_frames,
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("train", help="the references of the training clips")
    parser.add_argument("val", help="the references of the validation clips")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="a name or a folder")
    parser.add_argument("--prompt", default="Describe what you see in one sentence.")
    parser.add_argument("--frames", type=int, default=4, help="how many frames of a video the model sees")
    parser.add_argument("--max-tokens", type=int, default=32, help="of a generated caption")
    parser.add_argument("--batch-size", type=int, default=8, help="also the samples of a clip under GRPO")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--learning-rate", type=float, default=2e-5, help="GRPO takes a tenth of it")
    parser.add_argument("--grpo-steps", type=int, default=200)
    parser.add_argument("--siglip", default="google/siglip-base-patch16-224", help="the visual reward's model, or none")
    parser.add_argument("--metrics", nargs="+", default=["bleu", "meteor", "rouge_l", "cider_d"])
    parser.add_argument("--report-to", default="none", help="wandb, tensorboard or mlflow")
    parser.add_argument("--output", default="runs/video_llm")
    return parser.parse_args()


def make_rows(references: References, options: argparse.Namespace, *, captions_a_clip: int | None) -> Dataset:
    """Return rows of id, prompt, completion and images. The frames are read when a row is."""
    # COCO's id 397133 is the file 000000397133.jpg.
    files = {name: path for path in options.folder.iterdir() for name in (path.name, path.stem, path.stem.lstrip("0"))}
    if missing := [name for name in references if name not in files]:
        raise SystemExit(f"{options.folder} has no file for {len(missing)} ids, such as {missing[:3]}.")

    def add_images(batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
        clips = (read_frames(files[name], options.frames).permute(0, 2, 3, 1).numpy() for name in batch["id"])
        return {**batch, "images": [list(map(Image.fromarray, frames)) for frames in clips]}

    prompt = [{"role": "user", "content": options.prompt}]
    rows = [
        {"id": name, "prompt": prompt, "completion": [{"role": "assistant", "content": caption}]}
        for name, captions in references.items()
        for caption in captions[:captions_a_clip]
    ]
    return Dataset.from_list(rows).with_transform(add_images)


def load_model(name: str) -> Any:
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    for part, weights in model.named_parameters():
        weights.requires_grad_("vision" not in part)
    return model


def make_reward(train: References, options: argparse.Namespace) -> TRLReward:
    # CIDEr-D is 0 for many samples, and ROUGE-L still tells those apart.
    parts = {"cider_d": CIDErDReward(train), "rouge_l": "rouge_l", "no_repetition": "repeated_ngrams"}
    shares = {"cider_d": 4, "rouge_l": 0.5, "no_repetition": 0.5}
    if options.siglip != "none":
        parts["siglip"] = CLIPScoreReward(options.folder, model=options.siglip, num_frames=options.frames)
        # With as much influence as CIDEr-D, SigLIP teaches loops.
        shares["siglip"] = 1
    return TRLReward(RewardMix(parts, shares=shares, references=train), name="caption")


def main() -> None:
    options = parse_options()
    train, val = References.load(options.train), References.load(options.val)
    val_rows = make_rows(val, options, captions_a_clip=1)
    # Made now, so that a wrong --siglip stops the job before the first stage and not after it.
    reward = make_reward(train, options)
    processor = AutoProcessor.from_pretrained(options.model)
    # SmolVLM would cut each frame into as many as 17 tiles.
    processor.image_processor.do_image_splitting = False
    generation = {"max_new_tokens": options.max_tokens}
    scoring = CaptionTrainerCallback(val, options.metrics, dataset=val_rows, generation=generation)
    settings = {
        "per_device_train_batch_size": options.batch_size,
        "per_device_eval_batch_size": options.batch_size,
        "metric_for_best_model": "cider_d",
        "save_total_limit": 1,
        "save_only_model": True,
        "remove_unused_columns": False,
        "bf16": torch.cuda.is_available(),
        "report_to": options.report_to,
    }

    # Stage 1: cross-entropy on every reference, with the captions scored after each epoch.
    trainer = SFTTrainer(
        load_model(options.model),
        SFTConfig(
            f"{options.output}/sft",
            num_train_epochs=options.epochs,
            learning_rate=options.learning_rate,
            eval_strategy="epoch",
            save_strategy="epoch",
            max_length=None,
            **settings,
        ),
        train_dataset=make_rows(train, options, captions_a_clip=None),
        eval_dataset=val_rows,
        processing_class=processor,
        callbacks=[scoring],
    )
    trainer.train()
    trainer.accelerator.wait_for_everyone()
    best = trainer.state.best_model_checkpoint
    print(f"Fine-tuning: CIDEr-D {trainer.state.best_metric:.4f} in {best}")
    del trainer
    gc.collect()

    # Stage 2: GRPO from the best checkpoint.
    every = min(50, options.grpo_steps)
    trainer = GRPOTrainer(
        load_model(best),
        reward,
        GRPOConfig(
            f"{options.output}/grpo",
            max_steps=options.grpo_steps,
            learning_rate=options.learning_rate / 10,
            num_generations=options.batch_size,
            max_completion_length=options.max_tokens,
            # A sample that held the token of an image would need a further image.
            generation_kwargs={"suppress_tokens": [processor.image_token_id]},
            eval_strategy="steps",
            eval_steps=every,
            save_steps=every,
            **settings,
        ),
        train_dataset=make_rows(train, options, captions_a_clip=1),
        # TRL samples from its own evaluation set too, so that is kept small. The callback scores all of val_rows.
        eval_dataset=val_rows.select([0]),
        processing_class=processor,
        callbacks=[scoring],
    )
    trainer.train()
    print(f"GRPO: CIDEr-D {trainer.state.best_metric:.4f} in {trainer.state.best_model_checkpoint}")


if __name__ == "__main__":
    main()
