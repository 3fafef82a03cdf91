name: dgx-h200
title: NVIDIA DGX H200
extends: dgx-h100
basis: calibrated
device_names: ["* H200"]
chip:
  name: H200
  memory: {value: 141 GiB, source: nvidia-aiconfigurator}
  memory_bandwidth: {value: 4.8 TB/s, source: nvidia-aiconfigurator}
