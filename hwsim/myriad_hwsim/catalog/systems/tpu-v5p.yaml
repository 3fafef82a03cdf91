name: tpu-v5p
title: Google TPU v5p
vendor: Google
stack: xla
basis: calibrated
chip:
  name: TPU v5p
  architecture: tpu-v5p
  bf16: {value: 459 TFLOP/s, source: google-tpu-wiki}
  memory: {value: 95 GiB, source: google-tpu-wiki}
  memory_bandwidth: {value: 2.765 TB/s, source: google-tpu-wiki}
  power: {value: 550 W, guess: between A100 and H100}
chips_per_tray: {value: 4, source: google-tpu-wiki}
chips_per_domain: {value: 8960, source: google-tpu-wiki}
chips_per_cabinet: {value: 64, source: google-tpu-wiki, note: one cube}
fabric:
  kind: torus
  bandwidth: {value: 1200 GB/s, direction: summed, source: google-tpu-wiki}
  latency: {value: 1 us, source: jax-scaling-book}
  cube: {value: [4, 4, 4], source: google-tpu-wiki}
  optical: {value: true, source: google-tpu-wiki}
  small_slices: {value: [4, 8, 16, 32], source: google-xpk}
  largest_slice: {value: 6144, source: google-tpu-wiki}
nic_per_chip: {value: 50 Gb/s, direction: one-way, source: google-tpu-wiki}
power_per_chip: {value: 781 W, guess: "50 kW a cube, the chips taking 71%"}
price_per_chip_hour: {value: 4.20 USD, source: google-prices}
