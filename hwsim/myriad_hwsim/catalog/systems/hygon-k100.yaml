name: hygon-k100
title: Hygon K100-AI server
vendor: Hygon
stack: dtk
basis: datasheet
chip:
  name: K100-AI
  architecture: hygon-dcu
  bf16: {value: 192 TFLOP/s, source: llm-cal, note: FP16}
  memory: {value: 64 GB, source: llm-cal}
  memory_bandwidth: {value: 0.896 TB/s, source: llm-cal}
  power: {value: 350 W, source: llm-cal}
chips_per_tray: {value: 8, source: ai-datacenter}
chips_per_domain: {value: 8, source: ai-datacenter}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  bandwidth: {value: 184 GB/s, direction: summed, guess: "a reported 184 GB/s, read as summed"}
  latency: {value: 2 us, guess: as the P800}
nic_per_chip: {value: 200 Gb/s, direction: one-way, guess: as the Ascend 910B}
power_per_chip: {value: 812.5 W, guess: as a DGX A100}
