# Every method that needs no gated weights, on a few images: a check of the machinery, and no ranking.
# Some of these images are among those that the defaults of ri-dino were chosen on: see docs/ri-dino.md.
title: Ungated methods on the samples
methods: [gf-sam, matcher, persam, persam-f, insid3, abcdfss, ri-dino, copy-mask, all-foreground]
datasets: [chest-xray, isic]
shots: [1]
seeds: [0]
limit: 6
size: small
timing: 0
