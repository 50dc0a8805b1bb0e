# The paper's Table 2, then three controls. For the miniature, add --datasets shapes --size small.
title: Table 2
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: sam3-name, label: "SAM3 + category-name"}
  - {method: ri-sam3, label: "SAM3 + BRI", settings: {mix: fixed, quality: 0, ranking: 0, presence: 0}}
  - {method: ri-sam3, label: "+ LTC", settings: {quality: 0, ranking: 0, presence: 0}}
  - {method: ri-sam3, label: "+ PCS"}
  - {method: ri-sam3, label: "Starting phrase, no steps", settings: {steps: 0, mix_steps: 0}}
  - copy-mask
  - all-foreground
