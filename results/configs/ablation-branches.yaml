# Each branch alone. The words alone are ordinary textual inversion.
title: Word and concept tokens
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: ri-sam3, label: Both}
  - {method: ri-sam3, label: Words only, settings: {branches: word}}
  - {method: ri-sam3, label: Concept tokens only, settings: {branches: concept}}
