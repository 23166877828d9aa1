# Start it with srun, or on each node with
#   torchrun --nnodes 2 --nproc-per-node 8 --node-rank RANK --master-addr FIRST_NODE recipes/finetune/finetune.py fit ...
trainer:
  accelerator: gpu
  num_nodes: 2
  devices: 8
  strategy: ddp
  precision: bf16-mixed
