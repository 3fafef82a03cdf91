name: cambricon-mlu590
title: Cambricon MLU590 server
vendor: Cambricon
stack: neuware
basis: datasheet
device_names: ["*MLU590*"]
chip:
  name: MLU590
  architecture: mlu-5
  bf16: {value: 314 TFLOP/s, source: llm-cal, note: FP16; 345 in another report}
  memory: {value: 80 GB, source: llm-cal}
  memory_bandwidth: {value: 2.0 TB/s, source: llm-cal}
  power: {value: 300 W, source: chip-survey}
chips_per_tray: {value: 8, source: llm-cal}
chips_per_domain: {value: 8, source: llm-cal}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  shape: {value: [8], guess: the wiring is not published}
  bandwidth: {value: 372 GB/s, direction: summed, guess: "a reported 372 GB/s, read as summed"}
  latency: {value: 2 us, guess: as the P800}
nic_per_chip: {value: 200 Gb/s, direction: one-way, guess: as the Ascend 910B}
power_per_chip: {value: 812.5 W, guess: as a DGX A100}
