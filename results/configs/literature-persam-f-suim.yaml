# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: PerSAM-F on SUIM
methods: [persam-f, copy-mask, all-foreground]
datasets: [suim]
seeds: [0, 1]
limit: 12
timing: 0
