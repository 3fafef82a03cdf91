name: tpu-v6e
title: Google TPU v6e (Trillium)
vendor: Google
stack: xla
basis: calibrated
chip:
  name: TPU v6e
  architecture: tpu-v6e
  bf16: {value: 918 TFLOP/s, source: google-tpu-wiki}
  fp8: {value: 920 TFLOP/s, source: jax-tpu-info}
  memory: {value: 32 GB, source: google-tpu-wiki}
  memory_bandwidth: {value: 1.638 TB/s, source: google-tpu-wiki}
  power: {value: 305 W, guess: 71% of the all-in figure}
chips_per_tray: {value: 4, source: google-tpu-wiki, note: hosts of 8 are rented as 4}
chips_per_domain: {value: 256, source: google-tpu-wiki}
chips_per_cabinet: {value: 64, guess: as many as in a v5p cube}
fabric:
  kind: torus
  bandwidth: {value: 800 GB/s, direction: summed, source: google-tpu-wiki}
  latency: {value: 1 us, source: jax-scaling-book}
  cube: {value: [16, 16], source: jax-scaling-book, note: the whole pod}
  optical: {value: false, source: jax-scaling-book}
  small_slices: {value: [1, 4, 8, 16, 32, 64, 128], source: google-xpk}
  largest_slice: {value: 256, source: google-xpk}
nic_per_chip: {value: 100 Gb/s, direction: one-way, source: google-tpu-wiki}
power_per_chip: {value: 430 W, guess: from half of v7's work per watt}
price_per_chip_hour: {value: 2.70 USD, source: google-prices}
