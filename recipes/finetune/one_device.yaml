# One GPU, or the CPU where there is none.
trainer:
  devices: 1
