name: cpu
title: Server with only CPU cores
vendor: Any
stack: cpu
basis: datasheet
chip:
  name: CPU core
  bf16: {value: 0.08 TFLOP/s, guess: "the FP32 rate of two 256-bit FMA units at 2.5 GHz, since few cores are faster at 16 bits"}
  memory: {value: 4 GB, guess: what general-purpose servers have for each core}
  memory_bandwidth: {value: 10 GB/s, guess: about what one core can draw}
  power: {value: 8 W, guess: a 250 W processor with 32 cores}
chips_per_tray: {value: 8, guess: a small server}
chips_per_domain: {value: 8, guess: the cores that share memory}
chips_per_cabinet: {value: 128, guess: sixteen servers to a cabinet}
cabinet:
  tray_units: {value: 1, guess: the usual height}
fabric:
  kind: switch
  bandwidth: {value: 2 GB/s, direction: one-way, guess: TCP over loopback between two processes}
  latency: {value: 50 us, guess: TCP over loopback between two processes}
nic_per_chip: {value: 1.25 Gb/s, direction: one-way, guess: one 10 Gb/s port for eight cores}
power_per_chip: {value: 20 W, guess: "with memory, disks and fans"}
