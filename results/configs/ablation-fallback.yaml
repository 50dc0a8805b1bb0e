# How much of the gain comes from never answering with no query at all.
title: Non-empty predictions
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: sam3-name, label: Name}
  - {method: sam3-name, label: + fallback for the name, settings: {fallback: true}}
  - {method: ri-sam3, label: RI-SAM3 without fallback, settings: {fallback: false}}
  - {method: ri-sam3, label: + fallback for RI-SAM3}
