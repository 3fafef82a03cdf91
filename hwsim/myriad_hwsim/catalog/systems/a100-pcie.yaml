name: a100-pcie
title: Server with four A100 80 GB cards on PCIe
vendor: NVIDIA
stack: cuda
basis: datasheet
device_names: ["*A100*80GB*PCIe*"]
chip:
  name: A100 80G PCIe
  architecture: ampere
  bf16: {value: 312 TFLOP/s, source: nvidia-aiconfigurator-pcie}
  memory: {value: 80 GiB, source: nvidia-aiconfigurator-pcie}
  memory_bandwidth: {value: 1.935 TB/s, source: nvidia-aiconfigurator-pcie}
  power: {value: 300 W, source: nvidia-aiconfigurator-pcie}
chips_per_tray: {value: 4, guess: a common 2U server}
chips_per_domain: {value: 4, guess: the cards of one server}
chips_per_cabinet: {value: 32, guess: eight servers to a cabinet}
cabinet:
  tray_units: {value: 2, guess: a common 2U server}
fabric:
  kind: switch
  bandwidth: {value: 32 GB/s, direction: one-way, source: nvidia-aiconfigurator-pcie, note: PCIe 4.0 x16 with no NVLink}
  latency: {value: 3 us, guess: a ring step through the processor's PCIe root}
nic_per_chip: {value: 25 Gb/s, direction: one-way, guess: one 100 Gb/s port for four cards}
power_per_chip: {value: 475 W, guess: the card and a quarter of a 700 W host}
