# docs/ri-dino.md has the commands, and says which images the kept reports were measured on.
title: RI-DINO against GF-SAM
size: small
datasets: [isic, chest-xray, suim]
shots: [1, 5]
absent: 2
methods:
  - gf-sam
  - ri-dino
  - {method: ri-dino, label: ri-dino without SAM, settings: {refine: false}}
