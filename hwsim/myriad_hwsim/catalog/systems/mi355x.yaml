name: mi355x
title: AMD Instinct MI355X server
vendor: AMD
stack: rocm
basis: datasheet
device_names: ["*MI355X*"]
chip:
  name: MI355X
  architecture: cdna4
  bf16: {value: 2500 TFLOP/s, source: ml-engineering}
  fp8: {value: 5000 TFLOP/s, source: ml-engineering}
  fp4: {value: 10100 TFLOP/s, source: ml-engineering}
  memory: {value: 288 GB, source: ml-engineering}
  memory_bandwidth: {value: 8.0 TB/s, source: ml-engineering}
  power: {value: 1400 W, source: ml-engineering}
chips_per_tray: {value: 8, source: inferencex}
chips_per_domain: {value: 8, source: inferencex}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  bandwidth: {value: 1071 GB/s, direction: summed, source: ml-engineering}
  latency: {value: 1 us, guess: one direct hop}
nic_per_chip: {value: 400 Gb/s, direction: one-way, source: inferencex}
power_per_chip: {value: 1975 W, guess: the chip plus what a DGX H100 spends on everything else}
price_per_chip_hour: {value: 8.60 USD, source: oracle-prices}
