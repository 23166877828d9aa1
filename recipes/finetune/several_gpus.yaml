# All GPUs of one machine. The batch size is that of each GPU.
trainer:
  accelerator: gpu
  devices: -1
  strategy: ddp
  precision: bf16-mixed
