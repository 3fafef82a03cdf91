name: gaudi3
title: Intel Gaudi 3 server
vendor: Intel
stack: synapse
basis: datasheet
device_names: ["*Gaudi*3*"]
chip:
  name: Gaudi 3
  architecture: gaudi-3
  bf16: {value: 1677 TFLOP/s, source: ml-engineering, note: at the shipped clock}
  fp8: {value: 1677 TFLOP/s, source: ml-engineering}
  memory: {value: 128 GB, source: ml-engineering}
  memory_bandwidth: {value: 3.7 TB/s, source: ml-engineering}
  power: {value: 900 W, source: ml-engineering}
chips_per_tray: {value: 8, source: ml-engineering}
chips_per_domain: {value: 8, source: ml-engineering}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  bandwidth:
    value: 525 GB/s
    direction: one-way
    source: ml-engineering
    note: three 200 Gb/s ports to each peer
  latency: {value: 3 us, guess: as an RDMA hop}
nic_per_chip: {value: 600 Gb/s, direction: one-way, source: ml-engineering}
power_per_chip: {value: 1475 W, guess: the chip plus what a DGX H100 spends on everything else}
