---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shards.sweepgrid.dev
spec:
  group: sweepgrid.dev
  names:
    categories:
    - sweepgrid
    kind: Shard
    plural: shards
    singular: shard
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.sweep
      name: Sweep
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.jobs
      name: Jobs
      type: integer
    - jsonPath: .status.jobs.running
      name: Running
      type: integer
    - jsonPath: .status.tasks
      name: Tasks
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Shard is one submission to one pool. Only the operator writes it.
        properties:
          spec:
            description: >-
              What was submitted. In the batch system, the submission's jobs carry the name
              of the Shard.
            properties:
              cpuPerJob:
                description: The number of CPUs that each job asks for.
                format: int64
                minimum: 1.0
                type: integer
              jobs:
                description: The number of jobs in the submitted job array.
                format: int64
                minimum: 1.0
                type: integer
              pool:
                description: The name of the BackendPool that the jobs were submitted to.
                type: string
              sweep:
                description: The name of the Sweep that the submitted tasks belong to.
                type: string
            required:
            - cpuPerJob
            - jobs
            - pool
            - sweep
            type: object
          status:
            description: The current state of the submission.
            nullable: true
            properties:
              jobs:
                description: The numbers of the submission's jobs that are queued and running.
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
              phase:
                description: |-
                  The state of the submission in one word. It is `Submitting` until the scheduler's answer is known, `Submitted` while
                  jobs are queued or running, and `Removing` while the files of the ended jobs are removed.
                enum:
                - Submitting
                - Submitted
                - Removing
                nullable: true
                type: string
              tasks:
                description: The number of tasks that the submission's jobs have been given so far.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Shard
        type: object
    selectableFields:
    - jsonPath: .spec.sweep
    - jsonPath: .spec.pool
    served: true
    storage: true
    subresources:
      status: {}
