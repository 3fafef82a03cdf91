name: kunlun-64
title: Baidu Kunlun supernode of 64 cards
extends: kunlun-32
basis: datasheet
chips_per_domain: {value: 64, guess: "a 64-card tier is listed, but it may be two domains of 32"}
chips_per_cabinet: {value: 64, source: press}
fabric:
  switches: {value: 8, guess: one to a switch tray}
  switch_trays: {value: 8, source: press}
cabinet:
  supply_power: {value: 3.3 kW, guess: "the smaller of the 3.3 and 5.5 kW units in the press"}
