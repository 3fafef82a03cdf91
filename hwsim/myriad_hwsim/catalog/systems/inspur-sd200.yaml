name: inspur-sd200
title: Inspur SD200
vendor: Inspur
stack: sd200
basis: datasheet
chip:
  name: SD200 accelerator
  architecture: sd200
  bf16: {value: 345 TFLOP/s, guess: the chip is not named; taken as P800 class}
  memory: {value: 64 GB, guess: the low end of the P800 class}
  memory_bandwidth: {value: 1.6 TB/s, guess: the low end of the P800 class}
  power: {value: 400 W, guess: as the P800}
chips_per_tray: {value: 8, guess: the usual host}
chips_per_domain: {value: 64, source: sd200-press}
chips_per_cabinet: {value: 64, guess: one system to a cabinet}
fabric:
  kind: switch
  bandwidth: {value: 63 GB/s, direction: one-way, guess: one PCIe 5 x16 link}
  latency: {value: 0.2 us, guess: two links of about 100 ns}
  levels: {value: 2, guess: "a switched 3D mesh, taken as non-blocking"}
  latency_between_trays: {value: 0.5 us, guess: five links of about 100 ns}
nic_per_chip: {value: 200 Gb/s, direction: one-way, guess: as the Ascend 910B}
power_per_chip: {value: 812.5 W, guess: as a DGX A100}
cabinet:
  cooling: {value: air, guess: built from ordinary hosts}
  tray_units: {value: 4, guess: eight hosts must fit one cabinet}
