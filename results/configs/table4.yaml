# Preparation, inference, parameters, FLOPs and memory. With `--weights random` it needs no download.
title: Table 4
methods: [ri-sam3, gf-sam, matcher]
datasets: [isic, chest-xray, deepglobe, suim]
protocol: paper
shots: [1]
seeds: [0]
timing: 64
size: paper
