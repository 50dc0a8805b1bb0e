# Any setting can be swept. Several in one sweep give every combination.
title: Hyperparameters
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - ri-sam3
  - {method: ri-sam3, sweep: {steps: [20, 40, 160]}}
  - {method: ri-sam3, sweep: {words: [1, 4]}}
  - {method: ri-sam3, sweep: {margin: [0.1, 0.5]}}
