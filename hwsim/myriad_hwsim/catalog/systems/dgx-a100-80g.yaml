name: dgx-a100-80g
title: NVIDIA DGX A100 80 GB
vendor: NVIDIA
stack: cuda
basis: calibrated
device_names: ["*A100*SXM*80GB*"]
chip:
  name: A100 80G
  architecture: ampere
  bf16: {value: 312 TFLOP/s, source: nvidia-aiconfigurator}
  memory: {value: 80 GiB, source: nvidia-aiconfigurator}
  memory_bandwidth: {value: 2.039 TB/s, source: nvidia-aiconfigurator}
  power: {value: 400 W, source: nvidia-aiconfigurator}
chips_per_tray: {value: 8, source: nvidia-aiconfigurator}
chips_per_domain: {value: 8, source: nvidia-aiconfigurator}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: switch
  bandwidth: {value: 300 GB/s, direction: one-way, source: nvidia-aiconfigurator}
  latency: {value: 0.6 us, source: nccl-tuning, note: NCCL's quickest ring step}
  switches: {value: 6, source: ml-engineering}
  links_per_chip: {value: 12, guess: two links to each switch}
  in_switch_reduction: {value: false, source: nccl-tuning}
nic_per_chip: {value: 200 Gb/s, direction: one-way, source: nvidia-aiconfigurator}
power_per_chip: {value: 812.5 W, source: power-surveys, note: 6.5 kW a server}
price_per_chip_hour: {value: 4.00 USD, source: oracle-prices}
