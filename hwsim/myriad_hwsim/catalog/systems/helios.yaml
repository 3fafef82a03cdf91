name: helios
title: AMD Helios rack
vendor: AMD
stack: rocm
basis: datasheet
chip:
  name: MI455X
  architecture: cdna5
  bf16: {value: 5030 TFLOP/s, source: amd-2026-notes}
  fp8: {value: 20130 TFLOP/s, source: amd-2026-notes, note: one report suspects a sparse rate}
  fp4: {value: 40260 TFLOP/s, source: amd-2026-notes, note: one report suspects a sparse rate}
  memory: {value: 432 GB, source: amd-helios-blog}
  memory_bandwidth: {value: 23.3 TB/s, source: ml-engineering}
  power: {value: 2300 W, guess: "71% of the rack's power, as in GB200"}
chips_per_tray: {value: 4, source: amd-helios-blog}
chips_per_domain: {value: 72, source: amd-helios-blog}
chips_per_cabinet: {value: 72, source: amd-helios-blog}
fabric:
  kind: switch
  bandwidth: {value: 3600 GB/s, direction: summed, source: amd-helios-blog}
  latency: {value: 1.5 us, guess: NVLink plus Ethernet framing}
  switches: {value: 12, source: amd-helios-blog}
  switch_trays: {value: 6, source: amd-helios-blog}
  links_per_chip: {value: 36, source: amd-helios-blog, note: from the 3% that one link carries}
nic_per_chip: {value: 2400 Gb/s, direction: one-way, source: amd-2026-notes}
power_per_chip:
  value: 3264 W
  source: power-surveys
  note: the middle of a third party's 225 to 245 kW a rack
