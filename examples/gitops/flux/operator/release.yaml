# Put in the address of your copy of sweepgrid, and the image that you built from it.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: sweepgrid}
spec:
  url: https://git.example.org/tools/sweepgrid
  ref: {branch: main}
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: sweepgrid}
spec:
  chart:
    spec:
      sourceRef: {kind: GitRepository, name: sweepgrid}
      chart: charts/sweepgrid
      # By default Flux upgrades only when the version in Chart.yaml changes.
      reconcileStrategy: Revision
  releaseName: sweepgrid
  targetNamespace: sweepgrid
  install: {createNamespace: true}
  interval: 1h
  values:
    image: {repository: registry.example.org/sweepgrid}
