name: kunlun-32
title: Baidu Kunlun supernode of 32 cards
vendor: Baidu
stack: xpu
basis: datasheet
chip:
  name: Kunlun P800
  architecture: kunlun-3
  bf16: {value: 345 TFLOP/s, source: ai-datacenter, note: FP16}
  memory: {value: 96 GB, source: ai-datacenter}
  memory_bandwidth: {value: 2.0 TB/s, guess: reports infer 1.6 to 2.0}
  power: {value: 400 W, source: mirrorfrog, note: 350 W in another report}
chips_per_tray: {value: 4, source: press}
chips_per_domain: {value: 32, source: press}
chips_per_cabinet: {value: 32, source: press}
fabric:
  kind: switch
  bandwidth:
    value: 200 GB/s
    direction: one-way
    guess: eight times one of the P800 server's links
  latency: {value: 2 us, guess: as a slower NVLink}
  switches: {value: 4, guess: one to a switch tray}
  switch_trays: {value: 4, source: press}
  links_per_chip: {value: 8, guess: links of 25 GB/s}
nic_per_chip: {value: 200 Gb/s, direction: one-way, guess: "one NIC a card, as the Ascend 910B"}
power_per_chip: {value: 812.5 W, guess: as a DGX A100}
cabinet:
  cooling: {value: liquid, source: press}
  tray_units: {value: 1, source: press}
  shelves: {value: 2, source: press}
  shelf_units: {value: 2, source: press}
  supplies_per_shelf: {value: 12, source: press}
  spare_supplies: {value: 2, source: press}
  supply_power: {value: 3.3 kW, guess: "the smaller of the 3.3 and 5.5 kW units in the press"}
  feeds: {value: 2, source: press}
  pumps: {value: 2, guess: "both running, with none on standby"}
  disks_per_tray: {value: 4, source: press, note: NVMe; the two M.2 slots are left out}
