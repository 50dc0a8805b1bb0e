# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: ABCDFSS on SUIM
methods: [abcdfss, copy-mask, all-foreground]
datasets: [suim]
protocol: patnet
seeds: [0]
limit: 14
timing: 0
