name: cerebras-cs3
title: Cerebras CS-3
vendor: Cerebras
stack: csoft
basis: datasheet
chip:
  name: WSE-3
  architecture: wse-3
  bf16: {value: 12500 TFLOP/s, source: cerebras-notes, note: FP16; the advertised 125000 is sparse}
  fp8: {value: 12500 TFLOP/s, guess: the FP16 rate}
  memory: {value: 44 GB, source: ai-datacenter, note: SRAM}
  memory_bandwidth: {value: 21000 TB/s, source: ai-datacenter}
  power: {value: 23000 W, source: ai-datacenter, note: the whole system}
chips_per_tray: {value: 1, source: ai-datacenter}
chips_per_domain: {value: 1, source: ai-datacenter}
chips_per_cabinet: {value: 1, guess: one system to a cabinet}
fabric:
  kind: wafer
nic_per_chip: {value: 1200 Gb/s, direction: one-way, source: cerebras-notes}
power_per_chip: {value: 23000 W, source: ai-datacenter}
cabinet:
  cooling: {value: liquid, guess: 23 kW on one wafer}
  tray_units: {value: 16, guess: about a third of a cabinet}
