name: rtx-4090
title: Workstation with four RTX 4090 cards on PCIe
extends: a100-pcie
device_names: ["*RTX 4090"]
chip:
  name: RTX 4090
  architecture: ada
  bf16: {value: 165.2 TFLOP/s, source: rtx-notes, note: with FP32 sums}
  fp8: {value: 330.3 TFLOP/s, source: rtx-notes, note: with FP32 sums}
  memory: {value: 24 GiB, source: rtx-notes}
  memory_bandwidth: {value: 1008 GB/s, source: rtx-notes}
  power: {value: 450 W, guess: the usual power limit}
cabinet:
  tray_units: {value: 4, guess: cards of three slots}
fabric:
  bandwidth: {value: 12 GB/s, direction: one-way, guess: "these cards copy to each other through the host's memory"}
nic_per_chip: {value: 2.5 Gb/s, direction: one-way, guess: one 10 Gb/s port for four cards}
power_per_chip: {value: 575 W, guess: the card and a quarter of a 500 W host}
