name: dgx-b300
title: NVIDIA DGX B300
extends: dgx-b200
device_names: ["* B300*"]
chip:
  name: B300
  architecture: blackwell-ultra
  fp4: {value: 14000 TFLOP/s, source: nvidia-b300}
  memory: {value: 268.6 GiB, source: nvidia-b300, note: visible to software}
  memory_bandwidth: {value: 7.75 TB/s, source: nvidia-b300}
  power: {value: 1100 W, source: nvidia-b300}
nic_per_chip: {value: 800 Gb/s, direction: one-way, source: nvidia-b300}
power_per_chip: {value: 1887.5 W, guess: the chip plus what a DGX B200 spends on everything else}
price_per_chip_hour: null
