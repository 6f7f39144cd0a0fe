# A busy cluster, and VMs.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: rent-busy}
spec:
  pools:
    centre:
      cpus: 256
      perJob: 0.7s
      base: 8s
      load: {utilisation: 0.92, runTime: 30m, cpus: 8}
    cloud:
      base: 0.5s
      workers: {cpus: 4, boot: 1m}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: centre}
spec: {slurm: {}, limits: {cpu: 32, cpuPerJob: 8, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: cloud}
spec:
  hosts: {}
  ssh: {secretRef: {name: none}}
  explicitOnly: false
  price: {perWorkerHour: 0.2}
  workers:
    max: 20
    userDataSecretRef: {name: none}
    ec2: {region: eu-west-3, imageId: ami-0, instanceType: c7i.xlarge}
