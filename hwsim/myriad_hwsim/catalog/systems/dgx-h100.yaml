name: dgx-h100
title: NVIDIA DGX H100
vendor: NVIDIA
stack: cuda
basis: calibrated
device_names: ["*H100*HBM3*"]
chip:
  name: H100 SXM
  architecture: hopper
  bf16: {value: 989 TFLOP/s, source: nvidia-aiconfigurator}
  fp8: {value: 1978 TFLOP/s, source: nvidia-aiconfigurator}
  memory: {value: 80 GiB, source: nvidia-aiconfigurator}
  memory_bandwidth: {value: 3.35 TB/s, source: nvidia-aiconfigurator}
  power: {value: 700 W, source: nvidia-aiconfigurator}
chips_per_tray: {value: 8, source: nvidia-aiconfigurator}
chips_per_domain: {value: 8, source: nvidia-aiconfigurator}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: switch
  bandwidth: {value: 450 GB/s, direction: one-way, source: nvidia-aiconfigurator}
  latency: {value: 0.6 us, source: nccl-tuning, note: NCCL's quickest ring step}
  switches: {value: 4, source: ml-engineering}
  links_per_chip: {value: 18, guess: "links of 25 GB/s, as many as in an NVL72"}
  in_switch_reduction: {value: true, source: ml-engineering, note: measured as NVLS}
nic_per_chip: {value: 400 Gb/s, direction: one-way, source: nvidia-aiconfigurator}
power_per_chip: {value: 1275 W, source: power-surveys, note: 10.2 kW a server}
price_per_chip_hour: {value: 10.00 USD, source: oracle-prices}
