# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: GF-SAM on SUIM
methods: [gf-sam, copy-mask, all-foreground]
datasets: [suim]
seeds: [0, 1, 2, 3, 4]
limit: 24
timing: 0
