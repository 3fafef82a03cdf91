name: hgx-h20
title: NVIDIA HGX H20
extends: dgx-h100
device_names: ["* H20"]
chip:
  name: H20
  bf16: {value: 148 TFLOP/s, source: llm-cal}
  fp8: {value: 296 TFLOP/s, guess: "twice the 16-bit rate, as on other Hopper chips"}
  memory: {value: 96 GiB, source: llm-cal, note: a later version has 141}
  memory_bandwidth: {value: 4.0 TB/s, source: llm-cal}
  power: {value: 400 W, guess: as an A100}
nic_per_chip: {value: 200 Gb/s, direction: one-way, guess: four 400 Gb/s cards to a server}
power_per_chip: {value: 975 W, guess: the chip plus what a DGX H100 spends on everything else}
price_per_chip_hour: null
