# The kinds of work, beside the real bags of tasks. Run times are log-normal.
paper-72: {tasks: 72, runTime: {median: 3m, sigma: 0.1}}
paper-396: {tasks: 396, runTime: {median: 3m, sigma: 0.1}}
paper-756: {tasks: 756, runTime: {median: 3m, sigma: 0.1}}
seconds-100k: {tasks: 100000, runTime: {median: 1s, sigma: 0.1}}
heavy-tails: {tasks: 2000, runTime: {median: 30s, sigma: 1.2}}
ten-minutes: {tasks: 200, runTime: {median: 10m, sigma: 0.2}}
spread: {tasks: 1000, runTime: {median: 1m, sigma: 0.6}}

# Run times that follow the parameters. The parameters explain 70 to 90% of the variance of the logarithm.
meshes:
  parameters: [{name: cells, values: [32, 48, 64, 96, 128]}, {name: seed, range: {from: 1, to: 200}}]
  runTime: {median: 1m, sigma: 0.4}
  follows: [{parameter: cells, power: 2}]
models:
  parameters:
    - {name: seed, range: {from: 1, to: 25}}
    - {name: model, values: [linear, forest, boosted, mlp, cnn, transformer]}
    - {name: batch, values: [16, 32, 64, 128]}
    - {name: rate, values: [0.001, 0.01]}
  runTime: {median: 1m, sigma: 0.5}
  follows: [{parameter: model, sigma: 0.9}, {parameter: batch, power: -0.5}]
sizes:
  parameters: [{name: atoms, range: {from: 101, to: 1300}}]
  runTime: {median: 1m, sigma: 0.4}
  follows: [{parameter: atoms, power: 1.5}]
datasets:
  parameters: [{name: dataset, range: {from: 1, to: 60}}, {name: fold, range: {from: 1, to: 25}}]
  runTime: {median: 40s, sigma: 0.5}
  follows: [{parameter: dataset, sigma: 1}]
