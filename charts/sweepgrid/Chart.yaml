apiVersion: v2
name: sweepgrid
description: Runs one parameter sweep on every cluster that you can reach
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [hpc, parameter-sweep, oar, slurm, htcondor, gridengine, pbs, arc, mpi]
