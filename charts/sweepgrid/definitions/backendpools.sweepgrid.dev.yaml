---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendpools.sweepgrid.dev
spec:
  group: sweepgrid.dev
  names:
    categories:
    - sweepgrid
    kind: BackendPool
    plural: backendpools
    singular: backendpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.model.perJob
      name: Per-Job
      type: string
    - jsonPath: .status.model.base
      name: Base
      type: string
    - jsonPath: .status.jobs.queued
      name: Queued
      type: integer
    - jsonPath: .status.jobs.running
      name: Running
      type: integer
    - jsonPath: .status.workers.total
      name: Workers
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A BackendPool is a cluster or a machine that Sweeps run on.
        properties:
          spec:
            description: |-
              Exactly one job manager, how to reach it, and how much of it to use.
              Says which job manager the pool has, how to reach it, and how much of it to use. Give exactly one of `oar`, `slurm`,
              `gridEngine`, `pbs`, `htcondor`, `arc`, `kubernetes`, `hosts` and `local`.
            properties:
              apptainer:
                description: |-
                  Lets the pool run tasks that have an `image`, by using Apptainer. `apptainer` or `singularity` must be on the
                  nodes' PATH after `setup` has run. Write `apptainer: {}` if you need no options.
                nullable: true
                properties:
                  binds:
                    description: >-
                      Directories of the site to mount in the container. Write each as
                      `source[:target[:ro]]`.
                    items:
                      maxLength: 1024
                      pattern: ^/[^,]*$
                      type: string
                    maxItems: 32
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              arc:
                description: >-
                  Runs the jobs on a grid site, through the REST interface of its ARC Compute
                  Element. No login is needed.
                nullable: true
                properties:
                  ca:
                    description: |-
                      The certificate of the authority that has signed the CE's own, as PEM text. The CE's certificate is always
                      verified. By default the system's authorities are trusted.
                    maxLength: 65536
                    nullable: true
                    type: string
                  extraAttributes:
                    description: |-
                      Further relations for the job's description in xRSL, one per list item, such as
                      `(runtimeenvironment="ENV/APPTAINER")`. They may not set the attributes that sweepgrid sets itself.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  queue:
                    description: The queue that jobs are submitted to. By default the CE chooses one.
                    maxLength: 255
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                    type: string
                  secretRef:
                    description: |-
                      The Secret, in the pool's namespace, that has the bearer token under the key `token`. It may be renewed while jobs
                      run.
                    nullable: true
                    properties:
                      name:
                        description: The name of the Secret, which must be in the pool's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  tokenFile:
                    description: |-
                      The path of a file that has the bearer token, which is absolute or starts with `~/`. The file is read for each
                      request, so it may be renewed while jobs run. The operator reads it only if it was started with `--allow-local`.
                    maxLength: 512
                    nullable: true
                    pattern: ^~?/
                    type: string
                  url:
                    description: The address of the CE, such as `https://ce.example.org/arex`.
                    maxLength: 512
                    minLength: 1
                    type: string
                required:
                - url
                type: object
              env:
                description: |-
                  Environment variables for `setup` and for every task that runs on this pool. Nothing is substituted in their
                  values.
                items:
                  description: An environment variable.
                  properties:
                    name:
                      description: >-
                        The name of the variable. It consists of letters, digits and underscores, and
                        does not start with a digit.
                      maxLength: 255
                      minLength: 1
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    value:
                      description: >-
                        The value of the variable, which is used exactly as written. The default is the
                        empty string.
                      maxLength: 65536
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 256
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              explicitOnly:
                description: |-
                  If true, only the Sweeps that name this pool in their `spec.pools` run on it. The default is true for a pool
                  with `workers`, because VMs cost money, and false for other pools.
                nullable: true
                type: boolean
              gridEngine:
                description: |-
                  Runs the jobs on a Grid Engine cluster. The cluster's frontend (its login node) and its compute nodes must share
                  `workDir`.
                nullable: true
                properties:
                  extraArgs:
                    description: |-
                      Further arguments for `qsub`, one per list item, as in `[-l, arch=lx-amd64]`. They may not set what sweepgrid sets
                      itself: the job's name, array, parallel environment, `h_rt`, shell, directory and output.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  gpuResource:
                    description: >-
                      The site's name for GPUs (`qsub -l`), such as `gpu`. It must be set if `limits`
                      offers GPUs.
                    maxLength: 128
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                    type: string
                  memoryResource:
                    description: |-
                      The site's name for memory (`qsub -l`), such as `h_vmem` or `mem_free`. A task with `resources.memory` runs on
                      this pool only if this field is set.
                    maxLength: 128
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                    type: string
                  multiNode:
                    description: >-
                      The parallel environment for tasks on several nodes. Without it, such tasks do
                      not run on this pool.
                    nullable: true
                    properties:
                      parallelEnvironment:
                        description: The name of the parallel environment, such as `mpi16`.
                        maxLength: 255
                        pattern: ^[A-Za-z0-9_][A-Za-z0-9_.*+-]*$
                        type: string
                      slotsPerNode:
                        description: >-
                          How many slots it gives on each node. `qconf -sp NAME` shows this as
                          `allocation_rule`.
                        format: int32
                        maximum: 4096.0
                        minimum: 1.0
                        type: integer
                    required:
                    - parallelEnvironment
                    - slotsPerNode
                    type: object
                  parallelEnvironment:
                    description: |-
                      The parallel environment that keeps a job's slots on one node (`qsub -pe`), such as `smp`. Without it, each job
                      has one CPU.
                    maxLength: 255
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.*+-]*$
                    type: string
                  project:
                    description: The project that the jobs are charged to (`qsub -P`).
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  queue:
                    description: |-
                      The queue that jobs are submitted to (`qsub -q`), or several with commas between them. By default Grid Engine
                      chooses one.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              hosts:
                description: >-
                  Runs the jobs over ssh on machines that have no scheduler, such as a lab's
                  workstations.
                nullable: true
                properties:
                  names:
                    description: |-
                      The host names or addresses of the machines. sweepgrid logs in to each with the pool's `ssh` settings. If the
                      pool has `workers`, leave the names out and write `hosts: {}`.
                    items:
                      maxLength: 253
                      pattern: ^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$
                      type: string
                    maxItems: 256
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: set
                type: object
              htcondor:
                description: |-
                  Runs the jobs on an HTCondor pool, by submitting them at its access point. The machines need no shared
                  filesystem.
                nullable: true
                properties:
                  extraCommands:
                    description: |-
                      Further lines for the submit file, such as `accounting_group = physics`. They may not set the commands that
                      sweepgrid sets itself.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  rank:
                    description: |-
                      A ClassAd expression that ranks the machines, such as `Mips`. HTCondor prefers the machines with the highest
                      value.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  requirements:
                    description: A ClassAd expression that a machine must meet, such as `OpSysMajorVer == 9`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              kubernetes:
                description: |-
                  Runs the jobs as pods in the operator's own Kubernetes cluster, in the namespace of this pool. The pods meet the
                  Pod Security standard "restricted".
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: |-
                      Annotations for the pods. They override the defaults, which ask Karpenter and the cluster autoscaler not to evict
                      a pod, and Linkerd to add no proxy to it.
                    maxProperties: 32
                    nullable: true
                    type: object
                  claims:
                    description: >-
                      The PersistentVolumeClaims that are mounted in every pod, so that tasks can use
                      their files.
                    items:
                      description: A PersistentVolumeClaim in the same namespace.
                      properties:
                        mountPath:
                          description: The absolute path at which tasks see the volume.
                          maxLength: 512
                          pattern: ^/
                          type: string
                        name:
                          description: The name of the PersistentVolumeClaim, which must be in the pool's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                        readOnly:
                          description: If true, the volume is mounted read-only. The default is false.
                          nullable: true
                          type: boolean
                      required:
                      - mountPath
                      - name
                      type: object
                    maxItems: 16
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  ephemeralStorage:
                    description: |-
                      The disk space that each pod requests and is limited to, such as `20Gi`. It holds the files, inputs and outputs
                      of the pod's tasks. By default the cluster decides.
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  fsGroup:
                    description: |-
                      The numeric ID of a group that Kubernetes assigns to the files in `claims`, so that tasks can write them. By
                      default no group is assigned.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  image:
                    description: The container image for tasks that have no `image` of their own.
                    maxLength: 512
                    nullable: true
                    pattern: ^[A-Za-z0-9][A-Za-z0-9_./:@-]*$
                    type: string
                  imagePullSecrets:
                    description: The Secrets that hold the registry credentials with which images are pulled.
                    items:
                      description: A Secret in the same namespace.
                      properties:
                        name:
                          description: The name of the Secret, which must be in the pool's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  labels:
                    additionalProperties:
                      type: string
                    description: "Labels for the pods. They override the default, `sidecar.istio.io/inject: \"false\"`."
                    maxProperties: 32
                    nullable: true
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: |-
                      The labels that a node must have for the pods to run on it. Unless the pool has a `runnerPath`,
                      `kubernetes.io/arch` defaults to the operator's architecture.
                    maxProperties: 32
                    nullable: true
                    type: object
                  priorityClassName:
                    description: >-
                      The PriorityClass of the pods. Kubernetes's own classes, whose names begin with
                      `system-`, are refused.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  queueName:
                    description: The name of the Kueue LocalQueue that the Jobs are submitted to.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  runAsUser:
                    description: >-
                      The numeric ID of the user that tasks run as. The default is 65532, except on
                      OpenShift, which then chooses.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  runtimeClassName:
                    description: The RuntimeClass of the pods, such as `gvisor` or `nvidia`.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  serviceAccountName:
                    description: |-
                      The ServiceAccount that the pods run as, which must have the label `sweepgrid.dev/task-account=true`. By default
                      the pods get no token.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  tolerations:
                    description: The node taints that the pods tolerate, written as in the spec of a Pod.
                    items:
                      description: A node taint that the pods tolerate.
                      properties:
                        effect:
                          description: |-
                            The effect of the taint to tolerate: `NoSchedule`, `PreferNoSchedule` or `NoExecute`. By default any effect
                            matches.
                          nullable: true
                          pattern: ^(NoSchedule|PreferNoSchedule|NoExecute)$
                          type: string
                        key:
                          description: The key of the taint to tolerate. By default any key matches.
                          maxLength: 317
                          nullable: true
                          type: string
                        operator:
                          description: >-
                            How the taint is matched. `Equal`, the default, requires the taint to have
                            `value`. `Exists` accepts any value.
                          nullable: true
                          pattern: ^(Equal|Exists)$
                          type: string
                        tolerationSeconds:
                          description: >-
                            How many seconds a pod may stay on a node that has got a `NoExecute` taint. By
                            default the pod stays for ever.
                          format: int64
                          nullable: true
                          type: integer
                        value:
                          description: The value that the taint must have when `operator` is `Equal`.
                          maxLength: 63
                          nullable: true
                          type: string
                      type: object
                    maxItems: 32
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              launcher:
                description: |-
                  The words that `$SWEEP_LAUNCHER` puts before a program to start a task's ranks, such as `srun --mpi=pmix`. A shell
                  reads them, so they may use `$SWEEP_RANKS` and `$SWEEP_HOSTFILE`. The default is the `mpiexec` of the program's
                  MPI library.
                maxLength: 4096
                minLength: 1
                nullable: true
                type: string
              limits:
                description: How much of the site sweepgrid may use. The limits apply to all Sweeps together.
                nullable: true
                properties:
                  callsPerMinute:
                    description: |-
                      The largest number of calls that sweepgrid makes to the scheduler in a minute. Submissions, status queries and
                      cancellations all count.
                    format: int32
                    maximum: 60000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  cpu:
                    description: |-
                      The largest number of CPUs in all of sweepgrid's queued and running jobs together. A job counts
                      with all the CPUs that the site gives it, such as a whole node. For `local` and `hosts` the default is all CPUs of
                      the machines. Other pools have no limit by default.
                    format: int32
                    maximum: 10000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  cpuPerJob:
                    description: |-
                      The largest number of CPUs that one job has on a node. By default a job has the CPUs of one task, except that a
                      `local` job may have all CPUs of the machine, and a job on `workers` has a VM's CPUs divided by `jobsPerWorker`.
                      For `hosts`, this is the number of CPUs to use on each host, and the default is all of them. Where a site gives
                      each job a whole node, the job uses all of the node.
                    format: int32
                    maximum: 4096.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  gpu:
                    description: |-
                      The largest number of GPUs in all of sweepgrid's queued and running jobs together. A pool offers no GPUs unless
                      `gpu` or `gpuPerJob` is set.
                    format: int32
                    maximum: 1000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  gpuPerJob:
                    description: |-
                      The largest number of GPUs that one job has on a node. By default a job has the GPUs of one task. For `hosts`,
                      this is the number of GPUs that each host has.
                    format: int32
                    maximum: 64.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  jobs:
                    description: |-
                      The largest number of sweepgrid's jobs that may be queued or running at once. The default is 50. If `limits.cpu`
                      is set, the default is as many jobs as that limit allows, up to 1000. Where a site gives whole nodes, the default
                      is as many nodes as 50 tasks need. sweepgrid learns a lower limit of the site from its refusals.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  walltime:
                    description: >-
                      The longest walltime that a job may ask for, such as `12h`. A task that needs
                      more time goes to another pool.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              local:
                description: |-
                  Runs the jobs on the operator's own machine. There are no options, so write `local: {}`. The operator must have
                  been started with `--allow-local`.
                nullable: true
                type: object
              model:
                description: |-
                  Your own figures for how long jobs wait on this pool. sweepgrid expects a wait of `perJob`·n + `base` when n of
                  its jobs are queued or running on the pool, and uses that to divide tasks among pools.
                nullable: true
                properties:
                  base:
                    description: >-
                      The wait of a job when the pool has no load, such as `8s`. It is B in the model
                      A·n + B.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  mode:
                    description: |-
                      Whether the model follows what sweepgrid measures. `Learn`, the default, starts from `perJob` and `base`, and fits
                      them again to the delays of sweepgrid's own jobs. `Fixed` keeps `perJob` and `base` as they are given, and requires
                      both.
                    enum:
                    - Learn
                    - Fixed
                    nullable: true
                    type: string
                  perJob:
                    description: |-
                      The delay that each further queued or running job adds to the wait of a job, such as `0.74s`. It is A in the
                      model A·n + B.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              oar:
                description: |-
                  Runs the jobs on an OAR cluster. The cluster's frontend (its login node) and its compute nodes must share
                  `workDir`.
                nullable: true
                properties:
                  extraArgs:
                    description: |-
                      Further arguments for `oarsub`, one per list item. They may not set what sweepgrid sets itself: the job's name,
                      resources, array, directory and output.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  memoryPerCore:
                    description: |-
                      The memory that comes with one core at the site, such as `4Gi`. An OAR job cannot request memory, so a task with
                      `resources.memory` is given enough cores to cover its memory. Such a task runs on this pool only if this field
                      is set.
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  project:
                    description: The project that the jobs are charged to (`oarsub --project`).
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  properties:
                    description: >-
                      An SQL condition that the nodes must meet (`oarsub -p`), such as
                      `cluster='dahu'`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  queue:
                    description: >-
                      The OAR queue that jobs are submitted to (`oarsub -q`). By default they go to
                      the site's default queue.
                    maxLength: 100
                    minLength: 1
                    nullable: true
                    type: string
                  types:
                    description: |-
                      The OAR job types (`oarsub -t`), such as `besteffort`. The type `idempotent` is not allowed, because sweepgrid
                      submits lost work again by itself.
                    items:
                      maxLength: 255
                      minLength: 1
                      type: string
                    maxItems: 32
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              pbs:
                description: |-
                  Runs the jobs on a cluster with OpenPBS or PBS Professional. The cluster's frontend (its login node) and its compute
                  nodes must share `workDir`.
                nullable: true
                properties:
                  account:
                    description: The account that the jobs are charged to (`qsub -A`).
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  chunk:
                    description: >-
                      Further resources that each node of a job must have, as they are written in `-l
                      select`, such as `model=rome`.
                    maxLength: 1024
                    nullable: true
                    pattern: ^[A-Za-z0-9_-]+=[A-Za-z0-9_.-]+(:[A-Za-z0-9_-]+=[A-Za-z0-9_.-]+)*$
                    type: string
                  extraArgs:
                    description: |-
                      Further arguments for `qsub`, one per list item, as in `[-l, filesystems=home]`. They may not set what sweepgrid
                      sets itself: the job's name, array, `select`, walltime, shell and output.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  project:
                    description: The project of the jobs (`qsub -P`).
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  queue:
                    description: >-
                      The queue that jobs are submitted to (`qsub -q`). By default that is the
                      server's default queue.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              pollInterval:
                description: |-
                  The time between two looks at the jobs, while any are queued or running. If it is set, each look asks the
                  scheduler and reads the jobs' journals. By default a batch system is asked every 30s, and its journals are read
                  at least as often: twice a second at the start of a Sweep, and more rarely while nothing changes. Other
                  pools are looked at more often.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              price:
                description: |-
                  What the pool costs. Each Sweep counts what it spends, and one with `placement.deadline` or `placement.budget` is
                  placed by it. Use one currency for all pools. A pool with no price and no `workers` is free.
                nullable: true
                properties:
                  perCpuHour:
                    description: >-
                      The price of one CPU for one hour. A job pays for all of its CPUs from its
                      start to its end.
                    format: double
                    maximum: 1000000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                  perWorkerHour:
                    description: >-
                      The price of one VM for one hour, in a pool with `workers`. A VM is paid for
                      from its launch until it is gone.
                    format: double
                    maximum: 1000000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
              runnerPath:
                description: |-
                  The absolute path of a `sweepgrid-runner` program that you have installed at the site, or in the image for a
                  `kubernetes` pool. Set it when the nodes have a different CPU architecture from the operator.
                maxLength: 512
                nullable: true
                pattern: ^/
                type: string
              scratch:
                description: |-
                  A directory on each node's own disk, in which the tasks run, such as `/tmp` or `$(env.TMPDIR)`. A variable has
                  the value that the job has after `setup`. By default tasks run below `workDir`.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              setup:
                description: |-
                  Shell commands that run once in each job before its tasks, such as `module load python`. The first command that
                  fails ends the job, and the failure shows in the pool's conditions.
                maxLength: 65536
                nullable: true
                type: string
              slurm:
                description: |-
                  Runs the jobs on a Slurm cluster. The cluster's frontend (its login node) and its compute nodes must share
                  `workDir`.
                nullable: true
                properties:
                  account:
                    description: The account that the jobs are charged to (`sbatch --account`).
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  cluster:
                    description: >-
                      The cluster that jobs are submitted to (`sbatch --clusters`), where one login
                      node serves several.
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                    type: string
                  constraint:
                    description: The features that a node must have (`sbatch --constraint`), such as `avx512&ib`.
                    maxLength: 4096
                    minLength: 1
                    nullable: true
                    type: string
                  extraArgs:
                    description: |-
                      Further arguments for `sbatch`, one per list item. They may not set what sweepgrid sets itself: the job's name,
                      array, size, time, directory and output. A `--gres` is merged with the job's GPUs.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  gpuType:
                    description: >-
                      The type of GPU that jobs ask for, such as `a100` for `--gres=gpu:a100:1`. By
                      default they take any type.
                    maxLength: 128
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.+-]*$
                    type: string
                  memoryPerCore:
                    description: |-
                      The memory that jobs ask for with each CPU (`sbatch --mem-per-cpu`), such as `4Gi`. Set it at a site that refuses
                      `--mem`. A task with `resources.memory` is then given enough CPUs to cover its memory.
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  partition:
                    description: |-
                      The partition that jobs are submitted to (`sbatch --partition`), or several with commas between them. By default
                      jobs go to the site's default partition.
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                  qos:
                    description: The quality of service that the jobs ask for (`sbatch --qos`).
                    maxLength: 255
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              ssh:
                description: |-
                  The ssh login to the cluster's frontend, or to the machines of `hosts`. Host keys are always checked. Without
                  `ssh`, the scheduler's commands run on the machine where sweepgrid runs. The operator allows that only if it was
                  started with `--allow-local`.
                nullable: true
                properties:
                  host:
                    description: |-
                      The host name or address of the machine to log in to. Leave it out in the `spec.ssh` of a `hosts` pool, which
                      logs in to each of its hosts.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$
                    type: string
                  jumpHosts:
                    description: |-
                      The hosts that ssh passes through on its way, in order, as with `ssh -J`. Write each as `[user@]host[:port]`.
                      The Secret in `secretRef` is used for the jump hosts too.
                    items:
                      maxLength: 400
                      pattern: >-
                        ^([A-Za-z0-9_][A-Za-z0-9_.-]*@)?([A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$
                      type: string
                    maxItems: 8
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  moreHosts:
                    description: |-
                      Further frontends of the same cluster, which share its files and its queue. When `host` does not answer,
                      sweepgrid goes on through the next of these. They have the same port, user and jump hosts.
                    items:
                      maxLength: 253
                      pattern: ^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$
                      type: string
                    maxItems: 16
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: set
                  port:
                    description: >-
                      The port of the ssh server. The default is 22, or what your own ssh settings
                      say.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  secretRef:
                    description: |-
                      The Secret, in the pool's namespace, that holds the login. It has the keys `ssh-privatekey` (a private key with
                      no passphrase), `known_hosts` and optionally `ssh-certificate`. Without `secretRef`, sweepgrid uses the ssh
                      settings, agent and ControlMaster of the user that it runs as. That suits `sweepgrid run`, which can also ask
                      for a one-time code or a password. The operator does so only if it was started with `--allow-local`.
                    nullable: true
                    properties:
                      name:
                        description: The name of the Secret, which must be in the pool's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  user:
                    description: >-
                      The user name to log in with. It is also used on each jump host that names no
                      user of its own.
                    maxLength: 128
                    nullable: true
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                    type: string
                type: object
              suspend:
                description: >-
                  If true, the pool is paused. It takes no new work, its queued jobs are
                  withdrawn, and its running tasks finish.
                nullable: true
                type: boolean
              workDir:
                description: |-
                  The directory at the site in which jobs keep their files. Give an absolute path, or a path relative to the home
                  directory at the site. The default is `.sweepgrid`.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              workers:
                description: |-
                  Makes the pool start virtual machines (VMs) when it has work, and terminate them afterwards. With `htcondor` the
                  VMs join the pool's HTCondor frontend, and with `hosts` the VMs are the hosts. Give exactly one of `ec2` and
                  `libvirt`.
                nullable: true
                properties:
                  bootTimeout:
                    description: >-
                      How long a new VM may take to join the pool. A VM that takes longer is
                      terminated. The default is `10m`.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  ec2:
                    description: |-
                      Starts the VMs on Amazon EC2, or on another cloud that has the EC2 API. Give `imageId` and `instanceType`, or a
                      `launchTemplate`. Instances that are no longer needed are terminated, never stopped.
                    nullable: true
                    properties:
                      endpoint:
                        description: |-
                          The URL of the EC2 API, for a cloud other than AWS, such as Eucalyptus. The default is the AWS endpoint of
                          `region`.
                        maxLength: 512
                        nullable: true
                        pattern: ^https?://[^?#@\s]+$
                        type: string
                      imageId:
                        description: >-
                          The ID of the machine image (AMI) that the instances boot from. It overrides
                          the image of the launch template.
                        maxLength: 255
                        minLength: 1
                        nullable: true
                        type: string
                      instanceType:
                        description: >-
                          The type of the instances, such as `c7i.xlarge`. It overrides the type of the
                          launch template.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                      launchTemplate:
                        description: |-
                          An EC2 launch template, for settings that have no field here, such as disks, a role or a key pair. Give exactly
                          one of `id` and `name`.
                        nullable: true
                        properties:
                          id:
                            description: The ID of the launch template, such as `lt-0123456789abcdef0`.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                          name:
                            description: The name of the launch template.
                            maxLength: 128
                            minLength: 1
                            nullable: true
                            type: string
                          version:
                            description: "The version of the launch template: a number in quotes, `$Latest` or `$Default`. The default is `$Default`."
                            maxLength: 20
                            nullable: true
                            pattern: ^([0-9]+|\$Latest|\$Default)$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: give exactly one of id and name
                          rule: has(self.id) != has(self.name)
                      region:
                        description: The region in which the instances are started, such as `eu-west-3`.
                        maxLength: 63
                        pattern: ^[A-Za-z0-9][A-Za-z0-9-]*$
                        type: string
                      secretRef:
                        description: |-
                          The Secret that holds the cloud credentials, in the keys `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and
                          optionally `AWS_SESSION_TOKEN`. Without `secretRef`, sweepgrid uses the credentials of its own process. The
                          operator does so only if it was started with `--allow-ambient-credentials`.
                        nullable: true
                        properties:
                          name:
                            description: The name of the Secret, which must be in the pool's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      securityGroupIds:
                        description: |-
                          The IDs of the instances' security groups. By default the instances get the groups of the launch template, or
                          else the default group of the network.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 16
                        minItems: 1
                        nullable: true
                        type: array
                        x-kubernetes-list-type: set
                      spot:
                        description: |-
                          If true, the VMs are spot instances. When the cloud takes an instance away, its tasks run again, and that does
                          not count against their `retries`. The default is false.
                        nullable: true
                        type: boolean
                      subnetIds:
                        description: |-
                          The IDs of the subnets in which instances may start. They are tried in this order, and the next subnet is used
                          when one has no capacity.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 16
                        minItems: 1
                        nullable: true
                        type: array
                        x-kubernetes-list-type: set
                      tags:
                        additionalProperties:
                          type: string
                        description: >-
                          Tags to put on the instances and their volumes, in addition to the tags that
                          sweepgrid sets itself.
                        maxProperties: 40
                        nullable: true
                        type: object
                      usePublicAddress:
                        description: |-
                          If true, a `hosts` pool logs in to each VM at its public address. The default is false, and the private address
                          is then used.
                        nullable: true
                        type: boolean
                    required:
                    - region
                    type: object
                    x-kubernetes-validations:
                    - message: give imageId and instanceType, or a launchTemplate
                      rule: has(self.launchTemplate) || (has(self.imageId) && has(self.instanceType))
                  idleTimeout:
                    description: |-
                      How long a VM that is not needed is kept before it is terminated. With the policy `SharedQueue`, the time counts
                      from the pool's last submission. With the other policies, it counts from the VM's last job. The default is
                      `20m`.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  jobsPerWorker:
                    description: |-
                      How many jobs each VM should have before another VM is started. Unless `limits.cpuPerJob` is set, a VM's CPUs
                      are divided among this many jobs. The default is 1.
                    format: int32
                    maximum: 4096.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  libvirt:
                    description: >-
                      Starts the VMs on your own libvirt hypervisor. Each VM gets a copy-on-write
                      disk over `baseImage`.
                    nullable: true
                    properties:
                      baseImage:
                        description: |-
                          The name of the volume that the VMs boot from, such as `debian-13-genericcloud-amd64.qcow2`. sweepgrid never
                          writes to this volume.
                        maxLength: 255
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_.+-]*$
                        type: string
                      cpu:
                        description: The number of CPUs of each VM. The default is 1.
                        format: int32
                        maximum: 4096.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      disk:
                        description: The size of each VM's disk. The default is the size of the base image.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                      emulate:
                        description: |-
                          If true, the CPU is emulated, so that VMs can run on a hypervisor without KVM. Emulation is slow. The default is
                          false.
                        nullable: true
                        type: boolean
                      memory:
                        description: The memory of each VM. The default is `2Gi`.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                      network:
                        description: >-
                          The libvirt virtual network that the VMs are attached to. The default is the
                          network named `default`.
                        maxLength: 128
                        nullable: true
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                        type: string
                      ssh:
                        description: |-
                          The ssh login to the hypervisor, on which sweepgrid runs `virsh`. Without `ssh`, the hypervisor is the
                          operator's own machine, and the operator must have been started with `--allow-local`.
                        nullable: true
                        properties:
                          host:
                            description: |-
                              The host name or address of the machine to log in to. Leave it out in the `spec.ssh` of a `hosts` pool, which
                              logs in to each of its hosts.
                            maxLength: 253
                            nullable: true
                            pattern: ^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$
                            type: string
                          jumpHosts:
                            description: |-
                              The hosts that ssh passes through on its way, in order, as with `ssh -J`. Write each as `[user@]host[:port]`.
                              The Secret in `secretRef` is used for the jump hosts too.
                            items:
                              maxLength: 400
                              pattern: >-
                                ^([A-Za-z0-9_][A-Za-z0-9_.-]*@)?([A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$
                              type: string
                            maxItems: 8
                            nullable: true
                            type: array
                            x-kubernetes-list-type: atomic
                          moreHosts:
                            description: |-
                              Further frontends of the same cluster, which share its files and its queue. When `host` does not answer,
                              sweepgrid goes on through the next of these. They have the same port, user and jump hosts.
                            items:
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$
                              type: string
                            maxItems: 16
                            minItems: 1
                            nullable: true
                            type: array
                            x-kubernetes-list-type: set
                          port:
                            description: >-
                              The port of the ssh server. The default is 22, or what your own ssh settings
                              say.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          secretRef:
                            description: |-
                              The Secret, in the pool's namespace, that holds the login. It has the keys `ssh-privatekey` (a private key with
                              no passphrase), `known_hosts` and optionally `ssh-certificate`. Without `secretRef`, sweepgrid uses the ssh
                              settings, agent and ControlMaster of the user that it runs as. That suits `sweepgrid run`, which can also ask
                              for a one-time code or a password. The operator does so only if it was started with `--allow-local`.
                            nullable: true
                            properties:
                              name:
                                description: The name of the Secret, which must be in the pool's namespace.
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          user:
                            description: >-
                              The user name to log in with. It is also used on each jump host that names no
                              user of its own.
                            maxLength: 128
                            nullable: true
                            pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@-]*$
                            type: string
                        type: object
                      storagePool:
                        description: |-
                          The libvirt storage pool that holds the base image, and in which the VMs' disks are created. The default is the
                          storage pool named `default`.
                        maxLength: 128
                        nullable: true
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                        type: string
                      uri:
                        description: |-
                          The URI that `virsh` connects to on the hypervisor: `qemu:///system`, which is the default, or
                          `qemu:///session`.
                        maxLength: 32
                        nullable: true
                        pattern: ^qemu:///(system|session)$
                        type: string
                    required:
                    - baseImage
                    type: object
                  max:
                    description: >-
                      The largest number of VMs that may exist at any moment, including those that
                      are booting or being terminated.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  min:
                    description: >-
                      The number of VMs that are kept even when the pool has no work. The default is
                      0.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  policy:
                    description: |-
                      Decides when VMs start and stop. With `SharedQueue`, the default, the number of VMs follows the number of jobs. With
                      `QueuePerWorker`, a VM starts when none is free, and stops when it has been idle. With `WorkerPerJob`, each job gets
                      a new VM, which ends with the job.
                    enum:
                    - SharedQueue
                    - QueuePerWorker
                    - WorkerPerJob
                    nullable: true
                    type: string
                  userDataSecretRef:
                    description: |-
                      The Secret whose key `user-data` tells a new VM how to join the pool, usually as a cloud-config file. sweepgrid
                      fills in four placeholders in that text. `{{worker}}` becomes the worker's name, `{{hostKey}}` its private ssh
                      host key in base64, and `{{hostPublicKey}}` its public host key. `{{orphanSeconds}}` becomes the number of
                      seconds after which an unused VM powers itself off, by a script that sweepgrid adds to the user data.
                    properties:
                      name:
                        description: The name of the Secret, which must be in the pool's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - max
                - userDataSecretRef
                type: object
                x-kubernetes-validations:
                - message: "give exactly one provider: ec2 or libvirt"
                  rule: has(self.ec2) != has(self.libvirt)
                - message: min is more than max
                  rule: "!has(self.min) || self.min <= self.max"
            type: object
            x-kubernetes-validations:
            - message: "give exactly one job manager: oar, slurm, gridEngine, pbs, htcondor, arc, kubernetes, hosts or local"
              rule: "[has(self.oar), has(self.slurm), has(self.gridEngine), has(self.pbs), has(self.htcondor), has(self.arc), has(self.kubernetes), has(self.hosts), has(self.local)].exists_one(given, given)"
            - message: a local pool is the operator's own machine; remove ssh
              rule: "!(has(self.local) && has(self.ssh))"
            - message: >-
                only htcondor and hosts can take in and drain a new VM; use one of those with
                workers
              rule: "!has(self.workers) || has(self.htcondor) || has(self.hosts)"
          status:
            default:
              observedGeneration: -1
            description: >-
              Whether the pool works, how many jobs and VMs it has, and how long its jobs
              wait.
            nullable: true
            properties:
              conditions:
                description: |-
                  The standard Kubernetes conditions of the pool. If the pool has a fault, the message of `Ready` quotes the
                  site's own error. `Reconciling` and `Stalled` are listed only while they are true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              jobs:
                description: The numbers of sweepgrid's jobs that are queued and running on the pool.
                nullable: true
                properties:
                  queued:
                    description: The number of jobs that have not started.
                    format: int64
                    type: integer
                  running:
                    description: The number of jobs that have started and have not ended.
                    format: int64
                    type: integer
                required:
                - queued
                - running
                type: object
              kind:
                description: The name of the pool's job manager.
                nullable: true
                type: string
              lastLoss:
                description: >-
                  Describes the latest job that ended before its tasks had finished, with the
                  cause as the site reported it.
                nullable: true
                type: string
              model:
                description: |-
                  The model of the pool's delay, by which sweepgrid divides tasks among pools. When n of sweepgrid's jobs are
                  queued or running on the pool, a job waits about `perJob`·n + `base` before it starts.
                nullable: true
                properties:
                  base:
                    description: The wait of a job when the pool has no load. It is B in the model A·n + B.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  iqr:
                    description: >-
                      How far the measured delays scatter around the model, as their interquartile
                      range.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  perJob:
                    description: >-
                      The delay that each further queued or running job adds to the wait of a job. It
                      is A in the model A·n + B.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  perJobInQueue:
                    description: |-
                      The part of `perJob` that remains without the time that submitting takes. It is absent until jobs have been
                      measured at several loads.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  samples:
                    description: |-
                      The number of jobs whose delay was measured for the model. If it is 0, the figures come from `spec.model` or are
                      a guess.
                    format: int64
                    type: integer
                  speed:
                    description: |-
                      How quickly tasks have run on the pool, beside the other pools that ran like tasks. A pool of speed 2 takes half
                      the time of a pool of speed 1. It is absent until one Sweep has run on this pool and another.
                    format: double
                    nullable: true
                    type: number
                  stagingBytesPerSecond:
                    description: |-
                      The speed at which files are copied to the site, in bytes per second. It is absent until at least 1 MiB has been
                      copied at once.
                    format: int64
                    nullable: true
                    type: integer
                  width:
                    description: |-
                      The number of CPUs that sweepgrid held the last time that the site stopped starting its further jobs. It is
                      absent if only the pool's `limits` have held sweepgrid back.
                    format: int64
                    nullable: true
                    type: integer
                required:
                - base
                - iqr
                - perJob
                - samples
                type: object
              observedGeneration:
                description: >-
                  The `metadata.generation` of the spec that this status describes. It is -1
                  until the operator has seen the pool.
                format: int64
                nullable: true
                type: integer
              operatorCertificate:
                description: |-
                  The certificate, in PEM, with which commands verify the operator at `operatorUrl`. It is left out if that URL
                  names a Service, since commands then go through the API server.
                nullable: true
                type: string
              operatorUrl:
                description: The URL at which `sweepgrid upload` reaches the operator.
                nullable: true
                type: string
              waitReason:
                description: >-
                  The reason that the scheduler gives for keeping one of sweepgrid's jobs
                  waiting, if it gives any.
                nullable: true
                type: string
              workers:
                description: The number of the pool's VMs in each state, and the time that they have used.
                nullable: true
                properties:
                  bootTime:
                    description: |-
                      The median time from the launch of a VM until it joins the pool. Until a boot has been timed, sweepgrid assumes
                      one minute.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  booting:
                    description: The number of VMs that have been requested, but have not joined the pool.
                    format: int64
                    type: integer
                  hours:
                    description: |-
                      The hours for which the pool's VMs have existed, summed over all of them. The time of the VMs that still exist
                      is added in tenths of an hour.
                    format: double
                    type: number
                  ready:
                    description: The number of VMs that have joined the pool and take jobs.
                    format: int64
                    type: integer
                  stopping:
                    description: The number of VMs that are finishing their last tasks or are being terminated.
                    format: int64
                    type: integer
                  total:
                    description: The number of all VMs that exist or may exist.
                    format: int64
                    type: integer
                required:
                - booting
                - hours
                - ready
                - stopping
                - total
                type: object
            type: object
        required:
        - spec
        title: BackendPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
