# python recipes/finetune/finetune.py fit -c recipes/finetune/cross_entropy.yaml -c recipes/finetune/one_device.yaml \
#     --data.videos VIDEOS --data.annotations ANNOTATIONS
seed_everything: 0
model:
  stage: cross_entropy
  learning_rate: 1.0e-4
trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    # Add --trainer.logger.offline false to log to your account.
    init_args: {project: capmetrics-finetune, offline: true}
  callbacks:
    - class_path: capmetrics_lightning.CaptionEvaluator
      init_args: {output_dir: runs/cross_entropy/captions}
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {dirpath: runs/cross_entropy, filename: best, monitor: val/cider_d, mode: max}
