# Each row adds one step to the row above. The last is `ri-dino` as it comes.
title: The steps of RI-DINO
ablation: true
size: small
datasets: [isic, chest-xray, suim]
methods:
  - method: ri-dino
    label: Classifier
    settings: {refine: false, close_up: false, colour: 0, steps: 0, adaptive_cut: false}
  - {method: ri-dino, label: + adaptive cut, settings: {refine: false, close_up: false, colour: 0, steps: 0}}
  - {method: ri-dino, label: + spreading, settings: {refine: false, close_up: false, colour: 0}}
  - {method: ri-dino, label: + colour, settings: {refine: false, close_up: false}}
  - {method: ri-dino, label: + close-up, settings: {refine: false}}
  - {method: ri-dino, label: + SAM}
