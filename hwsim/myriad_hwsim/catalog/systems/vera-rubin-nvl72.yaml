name: vera-rubin-nvl72
title: NVIDIA Vera Rubin NVL72
vendor: NVIDIA
stack: cuda
basis: datasheet
chip:
  name: Rubin
  architecture: rubin
  bf16: {value: 4000 TFLOP/s, source: ml-engineering}
  fp8: {value: 17500 TFLOP/s, source: ml-engineering}
  fp4: {value: 35000 TFLOP/s, source: nvidia-rubin-blog}
  memory: {value: 288 GB, source: nvidia-rubin-blog}
  memory_bandwidth:
    value: 19.2 TB/s
    source: rubin-revision
    note: December 2026; 22 TB/s at launch in January 2026
  power: {value: 2000 W, guess: "71% of the rack's power, as in GB200"}
chips_per_tray: {value: 4, source: nvidia-rubin-blog}
chips_per_domain: {value: 72, source: nvidia-rubin-blog}
chips_per_cabinet: {value: 72, source: nvidia-rubin-blog}
fabric:
  kind: switch
  bandwidth:
    value: 3000 GB/s
    direction: summed
    source: rubin-revision
    note: December 2026; 3600 GB/s at launch in January 2026
  latency: {value: 0.6 us, guess: as GB200 NVL72}
  switches: {value: 36, source: nvidia-rubin-blog}
  switch_trays: {value: 9, guess: as GB200 NVL72}
  links_per_chip: {value: 36, guess: one to each switch}
  in_switch_reduction: {value: true, guess: as GB200 NVL72}
nic_per_chip: {value: 1600 Gb/s, direction: one-way, source: nvidia-rubin-blog}
power_per_chip:
  value: 2917 W
  source: power-surveys
  note: the middle of an analyst's 190 to 230 kW a rack
