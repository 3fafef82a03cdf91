name: x-man-5
title: "Baidu X-MAN 5.0, the P800 server"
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
chips_per_tray: {value: 8, source: hami}
chips_per_domain: {value: 8, source: hami}
chips_per_cabinet: {value: 32, guess: four servers to a cabinet}
fabric:
  kind: full-mesh
  shape: {value: [4, 2], source: hami, note: two meshes of four; card i also links to card i+4}
  bandwidth: {value: 200 GB/s, direction: summed, guess: "a reported 200 GB/s, read as summed"}
  latency: {value: 2 us, guess: as a slower NVLink}
nic_per_chip: {value: 200 Gb/s, direction: one-way, guess: as the Ascend 910B}
power_per_chip: {value: 812.5 W, guess: as a DGX A100}
cabinet:
  cooling: {value: air, source: press}
  tray_units: {value: 8, source: press, note: eight servers take 64U}
