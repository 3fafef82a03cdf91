name: ascend-910b
title: Huawei Ascend 910B server
vendor: Huawei
stack: cann
basis: calibrated
device_names: ["*910B*"]
chip:
  name: Ascend 910B
  architecture: ascend-910
  bf16: {value: 354 TFLOP/s, source: huawei-msmodeling, note: the best bin; others reach 295 or 246}
  memory: {value: 64 GiB, source: huawei-msmodeling}
  memory_bandwidth: {value: 1.6 TiB/s, source: huawei-msmodeling}
  power: {value: 400 W, source: ai-datacenter}
chips_per_tray: {value: 8, source: huawei-msmodeling}
chips_per_domain: {value: 8, source: huawei-msmodeling}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  bandwidth:
    value: 196 GB/s
    direction: one-way
    source: huawei-msmodeling
    note: the source gives no direction; read as its NIC figures are
  latency: {value: 0.5 us, source: huawei-msmodeling, note: flagged there as unconfirmed}
nic_per_chip: {value: 200 Gb/s, direction: one-way, source: huawei-msmodeling}
power_per_chip: {value: 812.5 W, guess: as a DGX A100}
