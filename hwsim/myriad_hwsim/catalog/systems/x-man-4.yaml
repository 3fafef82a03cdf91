name: x-man-4
title: "Baidu X-MAN 4.0, modelled as a DGX A100"
extends: dgx-a100-80g
vendor: Baidu
basis: datasheet
price_per_chip_hour: null
