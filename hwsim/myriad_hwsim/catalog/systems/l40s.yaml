name: l40s
title: Server with four L40S cards on PCIe
extends: a100-pcie
device_names: ["*L40S*"]
chip:
  name: L40S
  architecture: ada
  bf16: {value: 362.05 TFLOP/s, source: nvidia-aiconfigurator-pcie}
  fp8: {value: 733 TFLOP/s, source: nvidia-aiconfigurator-pcie}
  memory: {value: 46068 MiB, source: nvidia-aiconfigurator-pcie, note: with ECC on}
  memory_bandwidth: {value: 864 GB/s, source: nvidia-aiconfigurator-pcie}
  power: {value: 350 W, source: nvidia-aiconfigurator-pcie}
power_per_chip: {value: 525 W, guess: the card and a quarter of a 700 W host}
