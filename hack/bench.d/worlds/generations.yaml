# Three idle clusters of lastingly unlike speeds.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: generations}
spec:
  pools:
    new:
      cpus: 64
      perJob: 0.5s
      base: 10s
      speed: 1.5
    middle:
      cpus: 96
      perJob: 0.5s
      base: 5s
      speed: 0.8
    old:
      cpus: 128
      perJob: 0.5s
      base: 5s
      speed: 0.4
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: new}
spec: {oar: {}, limits: {cpu: 64, cpuPerJob: 8, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: middle}
spec: {oar: {}, limits: {cpu: 96, cpuPerJob: 8, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: old}
spec: {oar: {}, limits: {cpu: 128, cpuPerJob: 4, walltime: 12h}}
