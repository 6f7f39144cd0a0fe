# The suite of the benchmark of deadlines. Each world has free pools and a paid one.
deadlines:
  worlds: [rent-steady, rent-busy, rent-stalls, rent-hours]
  work: [paper-756, spread, ten-minutes, meshes]
