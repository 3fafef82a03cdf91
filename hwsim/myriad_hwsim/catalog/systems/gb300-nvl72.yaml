name: gb300-nvl72
title: NVIDIA GB300 NVL72
extends: gb200-nvl72
basis: calibrated
device_names: ["*GB300*"]
chip:
  name: GB300
  architecture: blackwell-ultra
  fp4: {value: 15000 TFLOP/s, source: nvidia-aiconfigurator}
  memory: {value: 278 GiB, source: nvidia-aiconfigurator, note: visible to software}
  power: {value: 1400 W, source: nvidia-aiconfigurator}
nic_per_chip: {value: 800 Gb/s, direction: one-way, source: nvidia-aiconfigurator}
power_per_chip: {value: 1972 W, source: nvl72-notes, note: up to 142 kW a rack}
price_per_chip_hour: {value: 18.00 USD, source: oracle-prices}
cabinet:
  shelves: {value: 8, source: nvl72-notes, note: of 33 kW each}
  supply_power: {value: 5.5 kW, guess: a sixth of a 33 kW shelf}
