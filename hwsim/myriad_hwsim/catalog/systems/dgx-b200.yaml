name: dgx-b200
title: NVIDIA DGX B200
vendor: NVIDIA
stack: cuda
basis: calibrated
device_names: ["* B200"]
chip:
  name: B200
  architecture: blackwell
  bf16: {value: 2250 TFLOP/s, source: nvidia-aiconfigurator}
  fp8: {value: 4500 TFLOP/s, source: nvidia-aiconfigurator}
  fp4: {value: 9000 TFLOP/s, source: nvidia-aiconfigurator}
  memory: {value: 180 GiB, source: nvidia-aiconfigurator}
  memory_bandwidth: {value: 7.7 TB/s, source: nvidia-aiconfigurator}
  power: {value: 1000 W, source: nvidia-aiconfigurator}
chips_per_tray: {value: 8, source: nvidia-aiconfigurator}
chips_per_domain: {value: 8, source: nvidia-aiconfigurator}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: switch
  bandwidth: {value: 900 GB/s, direction: one-way, source: nvidia-aiconfigurator}
  latency: {value: 0.6 us, source: nccl-tuning, note: NCCL's quickest ring step}
  switches: {value: 2, source: inferencex}
  links_per_chip: {value: 18, guess: as in an NVL72}
  in_switch_reduction: {value: true, source: ml-engineering, note: measured as NVLS}
nic_per_chip: {value: 400 Gb/s, direction: one-way, source: inferencex}
power_per_chip: {value: 1787.5 W, source: power-surveys, note: 14.3 kW a server}
price_per_chip_hour: {value: 14.00 USD, source: oracle-prices}
