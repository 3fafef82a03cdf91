name: tpu-v7
title: Google TPU v7 (Ironwood)
vendor: Google
stack: xla
basis: calibrated
chip:
  name: TPU v7
  architecture: tpu-v7
  bf16: {value: 2307 TFLOP/s, source: google-tpu-wiki}
  fp8: {value: 4614 TFLOP/s, source: google-tpu-wiki}
  memory: {value: 192 GiB, source: google-tpu-wiki}
  memory_bandwidth: {value: 7.38 TB/s, source: google-tpu-wiki}
  power: {value: 770 W, guess: 71% of the all-in figure}
chips_per_tray: {value: 4, source: google-tpu-wiki}
chips_per_domain: {value: 9216, source: google-tpu-wiki}
chips_per_cabinet: {value: 64, source: google-tpu-wiki, note: one cube}
fabric:
  kind: torus
  bandwidth: {value: 1200 GB/s, direction: summed, source: google-tpu-wiki}
  latency: {value: 1 us, guess: as v5p}
  cube: {value: [4, 4, 4], source: google-tpu-wiki}
  optical: {value: true, source: google-tpu-wiki}
  small_slices: {value: [1, 4, 8, 16, 32], source: google-xpk}
  largest_slice: {value: 9216, source: google-xpk}
nic_per_chip: {value: 100 Gb/s, direction: one-way, source: google-tpu-wiki}
power_per_chip: {value: 1085 W, source: ironwood-report, note: about 10 MW a pod}
price_per_chip_hour: {value: 12.00 USD, source: google-prices}
