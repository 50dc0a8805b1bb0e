# One α for each decoder layer, against one for all.
title: Mixing the branches
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: ri-sam3, label: α for each layer}
  - {method: ri-sam3, label: Shared α, settings: {mix: shared}}
  - {method: ri-sam3, label: α = 0.5, settings: {mix: fixed}}
