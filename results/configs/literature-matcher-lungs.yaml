# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: Matcher on chest X-rays
methods: [matcher, copy-mask, all-foreground]
datasets: [chest-xray]
seeds: [0, 1, 2, 3, 4]
limit: 6
timing: 0
