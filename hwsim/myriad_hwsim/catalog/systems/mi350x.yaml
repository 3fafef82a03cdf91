name: mi350x
title: AMD Instinct MI350X server
extends: mi355x
basis: datasheet
device_names: ["*MI350X*"]
chip:
  name: MI350X
  bf16: {value: 2300 TFLOP/s, source: ml-engineering}
  fp8: {value: 4600 TFLOP/s, source: ml-engineering}
  fp4: {value: 9200 TFLOP/s, source: ml-engineering}
  power: {value: 1000 W, source: ml-engineering}
nic_per_chip: {value: 400 Gb/s, direction: one-way, guess: as MI355X}
power_per_chip: {value: 1575 W, guess: the chip plus what a DGX H100 spends on everything else}
price_per_chip_hour: null
