name: gb200-nvl72
title: NVIDIA GB200 NVL72
vendor: NVIDIA
stack: cuda
basis: calibrated
device_names: ["*GB200*"]
chip:
  name: GB200
  architecture: blackwell
  bf16: {value: 2500 TFLOP/s, source: nvidia-aiconfigurator}
  fp8: {value: 5000 TFLOP/s, source: nvidia-aiconfigurator}
  fp4: {value: 10000 TFLOP/s, source: nvidia-aiconfigurator}
  memory: {value: 185 GiB, source: nvidia-aiconfigurator, note: visible to software}
  memory_bandwidth: {value: 8.0 TB/s, source: nvidia-aiconfigurator}
  power: {value: 1200 W, source: nvidia-aiconfigurator}
chips_per_tray: {value: 4, source: nvidia-aiconfigurator}
chips_per_domain: {value: 72, source: nvidia-aiconfigurator}
chips_per_cabinet: {value: 72, source: nvidia-aiconfigurator}
fabric:
  kind: switch
  bandwidth: {value: 900 GB/s, direction: one-way, source: nvidia-aiconfigurator}
  latency: {value: 0.6 us, source: nccl-tuning, note: NCCL's quickest ring step}
  switches: {value: 18, source: servethehome}
  switch_trays: {value: 9, source: nvidia-gb200-guide}
  links_per_chip: {value: 18, source: servethehome}
  in_switch_reduction: {value: true, source: ml-engineering, note: measured as NVLS}
nic_per_chip: {value: 400 Gb/s, direction: one-way, source: nvidia-gb200-guide}
power_per_chip: {value: 1667 W, source: servethehome, note: 120 kW a rack}
price_per_chip_hour: {value: 16.00 USD, source: oracle-prices}
cabinet:
  shelves: {value: 8, guess: as GB300 NVL72}
  shelf_units: {value: 1, guess: eight shelves must fit beside 27 trays}
  supplies_per_shelf: {value: 6, guess: a 33 kW shelf of 5.5 kW units}
  supply_power: {value: 5.5 kW, guess: a sixth of a 33 kW shelf}
