# python recipes/finetune/finetune.py fit -c recipes/finetune/self_critical.yaml -c recipes/finetune/one_device.yaml \
#     --data.videos VIDEOS --data.annotations ANNOTATIONS --model.weights runs/cross_entropy/best.ckpt
seed_everything: 0
model:
  stage: self_critical
  learning_rate: 5.0e-6
trainer:
  max_epochs: 5
  gradient_clip_val: 1.0
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    # Add --trainer.logger.offline false to log to your account.
    init_args: {project: capmetrics-finetune, offline: true}
  callbacks:
    - class_path: capmetrics_lightning.CaptionEvaluator
      init_args: {output_dir: runs/self_critical/captions}
    - class_path: lightning.pytorch.callbacks.ModelCheckpoint
      init_args: {dirpath: runs/self_critical, filename: best, monitor: val/cider_d, mode: max}
    - class_path: capmetrics_lightning.RewardMonitor
