# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: PerSAM-F on chest X-rays
methods: [persam-f, copy-mask, all-foreground]
datasets: [chest-xray]
seeds: [0, 1, 2, 3, 4]
limit: 8
timing: 0
