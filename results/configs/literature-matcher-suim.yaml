# A row of docs/literature.md. Remove `limit` to run the whole data set.
title: Matcher on SUIM
methods: [matcher, copy-mask, all-foreground]
datasets: [suim]
seeds: [0, 1, 2, 3]
limit: 12
timing: 0
