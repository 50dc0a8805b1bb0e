# Where the inversion starts.
title: Starting phrases
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: ri-sam3, label: Best generic word}
  - {method: ri-sam3, label: Class name, settings: {from_name: true}}
  - {method: ri-sam3, label: Fixed phrase, sweep: {start: [object, thing, visual]}}
