name: atlas-950
title: Huawei Atlas 950 SuperPoD
vendor: Huawei
stack: cann
basis: datasheet
chip:
  name: Ascend 950DT
  architecture: ascend-950
  bf16: {value: 486 TFLOP/s, source: ml-engineering}
  fp8: {value: 919 TFLOP/s, source: ml-engineering}
  fp4: {value: 1783 TFLOP/s, source: ml-engineering}
  memory: {value: 96 GB, source: ml-engineering, note: as sold; 144 GB was announced}
  memory_bandwidth: {value: 4.0 TB/s, source: ml-engineering}
  power: {value: 900 W, guess: 1.5 times the cut-down 600 W card}
chips_per_tray: {value: 8, guess: as in the UB-Mesh design}
chips_per_domain: {value: 1024, source: ml-engineering, note: as sold; 8192 was announced}
chips_per_cabinet: {value: 64, source: ml-engineering}
fabric:
  kind: ub-mesh
  shape: {value: [8, 8, 4, 4], guess: the UB-Mesh design; the product may be wired otherwise}
  bandwidth: {value: 840 GB/s, direction: one-way, source: ml-engineering}
  bandwidth_between_racks:
    value: 187 GB/s
    direction: one-way
    guess: "16 of 72 lanes, as in the UB-Mesh design"
  latency: {value: 1.5 us, source: ai-datacenter, note: half of a 3 us round trip}
nic_per_chip: {value: 800 Gb/s, direction: one-way, source: ai-datacenter, note: two ports of 400}
power_per_chip: {value: 1250 W, guess: "80 kW a rack, the chips taking 71%"}
