# The paper's plain procedure, against the default one and against augmented references.
title: The optimiser's guards
ablation: true
datasets: [isic, chest-xray, deepglobe, suim]
methods:
  - {method: ri-sam3, label: Robust}
  - {method: ri-sam3, label: Plain, settings: {recipe: plain}}
  - {method: ri-sam3, label: Plain with equal loss weights, settings: {recipe: plain, quality: 1, ranking: 1, presence: 1}}
  - {method: ri-sam3, label: Mirrored references, settings: {augment: mirror}}
