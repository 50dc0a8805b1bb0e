# Accuracy on the four cross-domain sets. ri-sam3, sam3-name, fss-sam3 and insid3 need gated weights.
title: Table 1
methods: [ri-sam3, sam3-name, fss-sam3, gf-sam, matcher, persam, persam-f, insid3, abcdfss, ri-dino, copy-mask, all-foreground]
datasets: [isic, chest-xray, deepglobe, suim]
protocol: paper
shots: [1, 5]
seeds: [0, 1, 2, 3, 4]
size: paper
