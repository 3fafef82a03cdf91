name: cloudmatrix-384
title: Huawei CloudMatrix 384
vendor: Huawei
stack: cann
basis: datasheet
chip:
  name: Ascend 910C
  architecture: ascend-910
  bf16: {value: 708 TFLOP/s, source: huawei-msmodeling, note: two dies}
  memory: {value: 128 GiB, source: huawei-msmodeling}
  memory_bandwidth: {value: 3.2 TiB/s, source: huawei-msmodeling}
  power: {value: 800 W, guess: two 910B-class dies}
chips_per_tray: {value: 8, source: huawei-msmodeling}
chips_per_domain: {value: 384, source: cloudmatrix-paper}
chips_per_cabinet: {value: 32, source: ai-datacenter}
fabric:
  kind: switch
  bandwidth: {value: 392 GB/s, direction: one-way, source: cloudmatrix-notes}
  latency: {value: 0.5 us, source: huawei-msmodeling}
  levels: {value: 2, source: huawei-msmodeling}
  latency_between_trays:
    value: 5.5 us
    source: huawei-msmodeling
    note: flagged there as unconfirmed
  switches: {value: 7, source: huawei-paper-notes, note: non-blocking planes}
  switch_trays: {value: 7, guess: a plane fails as one}
  links_per_chip: {value: 14, guess: one from each die to each plane}
nic_per_chip: {value: 400 Gb/s, direction: one-way, source: huawei-paper-notes}
power_per_chip: {value: 1456 W, source: cloudmatrix-notes, note: 559 kW in all}
