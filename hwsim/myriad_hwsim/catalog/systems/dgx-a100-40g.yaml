name: dgx-a100-40g
title: NVIDIA DGX A100 40 GB
extends: dgx-a100-80g
basis: calibrated
device_names: ["*A100*40GB*"]
chip:
  name: A100 40G
  memory: {value: 40 GiB, source: nvidia-aiconfigurator}
  memory_bandwidth: {value: 1.56 TB/s, guess: the older HBM2 part}
price_per_chip_hour: null
