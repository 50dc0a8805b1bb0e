# Mean and deviation over five choices of the reference. The paper's third row, VLP-SAM, needs source training.
title: Table 3
methods: [ri-sam3, persam-f, gf-sam]
datasets: [isic, chest-xray, deepglobe, suim]
protocol: paper
shots: [1]
seeds: [0, 1, 2, 3, 4]
size: paper
