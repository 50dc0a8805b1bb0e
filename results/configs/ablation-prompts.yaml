# The paper's controls on the same backbone: a visual prompt, and matching on SAM3's features.
title: Other prompts for SAM3
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - ri-sam3
  - fss-sam3
  - {method: gf-sam, label: GF-SAM on SAM3 features, settings: {features: sam3}}
