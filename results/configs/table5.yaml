# In-domain and part segmentation, over all folds. Matcher has one published set of settings for each kind of data.
title: Table 5
methods:
  - ri-sam3
  - gf-sam
  - persam
  - persam-f
  - insid3
  - {method: matcher, label: matcher-coco, settings: {preset: coco}}
  - {method: matcher, label: matcher-fss, settings: {preset: fss}}
  - {method: matcher, label: matcher-parts, settings: {preset: parts}}
datasets: [pascal-5i, coco-20i, fss-1000, pascal-part, paco-part]
protocol: paper
shots: [1]
seeds: [0, 1, 2, 3, 4]
size: paper
