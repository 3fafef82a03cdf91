name: groq-lpx
title: Groq 3 LPX rack
vendor: Groq
stack: groq
basis: datasheet
chip:
  name: Groq 3 LPU
  architecture: lpu-3
  bf16: {value: 600 TFLOP/s, guess: half of the FP8 rate}
  fp8: {value: 1200 TFLOP/s, source: ai-datacenter}
  memory: {value: 0.5 GB, source: ai-datacenter, note: SRAM}
  memory_bandwidth: {value: 150 TB/s, source: ai-datacenter}
  power: {value: 400 W, guess: "71% of the rack's power, as in GB200"}
chips_per_tray: {value: 8, source: ai-datacenter}
chips_per_domain: {value: 256, source: ai-datacenter}
chips_per_cabinet: {value: 256, source: ai-datacenter}
fabric:
  kind: full-mesh
  shape: {value: [8, 32], guess: a full mesh in each tray and between trays}
  bandwidth: {value: 2500 GB/s, direction: summed, source: ai-datacenter}
  latency: {value: 1 us, guess: as a TPU hop}
nic_per_chip: {value: 50 Gb/s, direction: one-way, guess: one 400 Gb/s NIC a tray}
power_per_chip: {value: 547 W, guess: "140 kW a rack, as NVL72"}
cabinet:
  tray_units: {value: 1, guess: 32 trays must fit one cabinet}
