# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: GF-SAM on chest X-rays
methods: [gf-sam, copy-mask, all-foreground]
datasets: [chest-xray]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
limit: 16
timing: 0
