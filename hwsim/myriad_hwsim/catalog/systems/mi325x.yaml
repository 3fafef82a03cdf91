name: mi325x
title: AMD Instinct MI325X server
extends: mi300x
basis: calibrated
device_names: ["*MI325X*"]
chip:
  name: MI325X
  memory: {value: 256 GB, source: ml-engineering}
  memory_bandwidth: {value: 6.0 TB/s, source: ml-engineering}
  power: {value: 1000 W, source: ml-engineering}
power_per_chip: {value: 1575 W, guess: the chip plus what a DGX H100 spends on everything else}
price_per_chip_hour: null
