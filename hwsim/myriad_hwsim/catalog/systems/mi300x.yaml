name: mi300x
title: AMD Instinct MI300X server
vendor: AMD
stack: rocm
basis: calibrated
device_names: ["*MI300X*"]
chip:
  name: MI300X
  architecture: cdna3
  bf16: {value: 1307 TFLOP/s, source: amd-mi300-docs}
  fp8: {value: 2615 TFLOP/s, source: amd-mi300-docs}
  memory: {value: 192 GB, source: ml-engineering}
  memory_bandwidth: {value: 5.3 TB/s, source: amd-mi300-docs}
  power: {value: 750 W, source: ml-engineering}
chips_per_tray: {value: 8, source: amd-mi300-docs}
chips_per_domain: {value: 8, source: amd-mi300-docs}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  bandwidth: {value: 896 GB/s, direction: summed, source: ml-engineering}
  latency: {value: 1 us, guess: one direct hop}
nic_per_chip: {value: 400 Gb/s, direction: one-way, source: inferencex}
power_per_chip: {value: 1325 W, guess: the chip plus what a DGX H100 spends on everything else}
price_per_chip_hour: {value: 6.00 USD, source: oracle-prices}
