# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: ABCDFSS on chest X-rays
methods: [abcdfss, copy-mask, all-foreground]
datasets: [chest-xray]
protocol: patnet
seeds: [0]
limit: 8
timing: 0
