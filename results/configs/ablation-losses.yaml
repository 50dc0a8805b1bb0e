# Each loss of PCS left out.
title: Confidence losses
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: ri-sam3, label: All losses}
  - {method: ri-sam3, label: No quality loss, settings: {quality: 0}}
  - {method: ri-sam3, label: No ranking loss, settings: {ranking: 0}}
  - {method: ri-sam3, label: No presence loss, settings: {presence: 0}}
