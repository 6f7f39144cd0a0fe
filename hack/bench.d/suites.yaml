# Each suite runs each of its kinds of work in each of its worlds.
standard:
  worlds: [busy, collapse, egee-log, paper, slowdown]
  work: [paper-72, paper-396, paper-756, seconds-100k, heavy-tails]
  bags: true
by-parameters:
  worlds: [busy, collapse, egee-log, paper, slowdown]
  work: [meshes, models, sizes, datasets]
unlike-speeds:
  worlds: [generations, one-old-pool]
  work: [paper-72, paper-396, paper-756, heavy-tails, ten-minutes, spread]
one-busy-pool:
  worlds: [busy-small, busy-large]
  work: [paper-72, paper-396, heavy-tails, ten-minutes, spread]
slow-pool-added:
  worlds: [one-old-pool]
  work: [paper-72, paper-396, paper-756, ten-minutes, spread]
  without: old
# Tasks that wait for a file server or a GPU, so that only their own run times can show a pool's speed.
not-cpu-bound:
  worlds: [slowdown, generations, one-old-pool]
  work: [paper-72, paper-396, paper-756, heavy-tails, ten-minutes, spread]
  cpuBound: false
frictions:
  worlds: [centres]
  work: [paper-72, paper-396, paper-756, heavy-tails, ten-minutes, spread]
  bags: true
