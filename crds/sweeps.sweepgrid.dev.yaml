---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sweeps.sweepgrid.dev
spec:
  group: sweepgrid.dev
  names:
    categories:
    - sweepgrid
    kind: Sweep
    plural: sweeps
    singular: sweep
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.tasks.running
      name: Running
      type: integer
    - jsonPath: .status.tasks.failed
      name: Failed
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
        description: A Sweep runs one command at every point of a parameter space.
        properties:
          spec:
            description: >-
              A command, and the parameter space to run it over. It is done when every point
              has a result.
            properties:
              maxFailures:
                description: |-
                  A count, or a percentage such as "5%", of failed tasks past which the Sweep stops and cancels the rest.
                  Unset, it stops only when the first 20 tasks to end, or all, have failed.
                maximum: 10000000.0
                minimum: 0.0
                nullable: true
                pattern: ^(100|[0-9]{1,2}(\.[0-9]+)?)%$
                x-kubernetes-int-or-string: true
              maxKept:
                description: |-
                  The most that the Sweep keeps of the files that no `outputs` names, such as `100Gi`, and again of long logs. Past
                  it, the column `sweep_left_out` says what is missing. Default 20Gi.
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                x-kubernetes-int-or-string: true
              maxParallel:
                description: The most tasks that run at once, over all pools and steps.
                format: int32
                maximum: 10000000.0
                minimum: 1.0
                nullable: true
                type: integer
              onDelete:
                description: |-
                  What deleting a Sweep does to its results: `KeepResults` (default) or `DeleteResults`. Its jobs are cancelled
                  either way.
                enum:
                - KeepResults
                - DeleteResults
                nullable: true
                type: string
              parameters:
                description: >-
                  The parameters. They are crossed, and the last varies fastest. A space has at
                  most 10 million points.
                items:
                  description: >-
                    One entry, with exactly one of `values`, `range`, `spaced`, `zip`, `concat`,
                    `table` and `sample`.
                  oneOf:
                  - required:
                    - name
                    - values
                  - required:
                    - name
                    - range
                  - required:
                    - name
                    - spaced
                  - required:
                    - zip
                  - required:
                    - concat
                  - required:
                    - table
                  - required:
                    - sample
                  properties:
                    allowShellNames:
                      description: |-
                        Allow names that a shell sets itself, such as `RANDOM` or `SECONDS`, in this entry. Such a value reaches the task
                        as `$(name)` in `command`, and does not reach a shell script as a variable. Default false.
                      nullable: true
                      type: boolean
                    concat:
                      description: >-
                        Entries that give the same names, one after another. `zip` and `concat` nest
                        two deep.
                      items:
                        oneOf:
                        - required:
                          - name
                          - values
                        - required:
                          - name
                          - range
                        - required:
                          - name
                          - spaced
                        - required:
                          - zip
                        - required:
                          - concat
                        - required:
                          - table
                        - required:
                          - sample
                        properties:
                          allowShellNames:
                            nullable: true
                            type: boolean
                          concat:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          name:
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          range:
                            nullable: true
                            properties:
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              step:
                                x-kubernetes-preserve-unknown-fields: true
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                              width:
                                format: int32
                                maximum: 64.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                            required:
                            - from
                            - to
                            type: object
                          sample:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              method:
                                enum:
                                - Sobol
                                - LatinHypercube
                                - Random
                                type: string
                              ranges:
                                items:
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    integer:
                                      nullable: true
                                      type: boolean
                                    name:
                                      maxLength: 63
                                      minLength: 1
                                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                      type: string
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    values:
                                      items:
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 100000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - name
                                  type: object
                                maxItems: 1000
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              seed:
                                format: int64
                                maximum: 9007199254740991.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                            required:
                            - count
                            - method
                            - ranges
                            type: object
                          spaced:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              scale:
                                enum:
                                - Linear
                                - Log
                                nullable: true
                                type: string
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - count
                            - from
                            - to
                            type: object
                          table:
                            nullable: true
                            properties:
                              allRows:
                                nullable: true
                                type: boolean
                              columns:
                                items:
                                  maxLength: 63
                                  minLength: 1
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                maxItems: 1000
                                minItems: 1
                                nullable: true
                                type: array
                                x-kubernetes-list-type: atomic
                              configMapKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              csv:
                                nullable: true
                                type: string
                              delimiter:
                                nullable: true
                                pattern: ^[\t !#-/:-@\[-`{-~]$
                                type: string
                              encoding:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              output:
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              step:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              stored:
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                            type: object
                          values:
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 100000
                            minItems: 1
                            nullable: true
                            type: array
                            x-kubernetes-list-type: atomic
                          zip:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      maxItems: 1000
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: |-
                        An identifier, for `values`, `range` and `spaced`. A task gets the value in the variable of this name, and as
                        `$(name)` in `command`.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    range:
                      description: Evenly stepped numbers, with both ends included.
                      nullable: true
                      properties:
                        from:
                          description: The first number.
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          description: Default 1. Negative to descend.
                          x-kubernetes-preserve-unknown-fields: true
                        to:
                          description: The last number, if the steps land on it. They never pass it.
                          x-kubernetes-preserve-unknown-fields: true
                        width:
                          description: Pad with zeros to at least this many digits before the decimal point.
                          format: int32
                          maximum: 64.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      required:
                      - from
                      - to
                      type: object
                    sample:
                      description: >-
                        Points that are spread over several ranges at once. They are the same on every
                        machine and in every release.
                      nullable: true
                      properties:
                        count:
                          description: How many points. Raising it keeps the earlier points of `Sobol` and `Random`.
                          format: int64
                          minimum: 1.0
                          type: integer
                        method:
                          description: "`Sobol`, `LatinHypercube` or `Random`."
                          enum:
                          - Sobol
                          - LatinHypercube
                          - Random
                          type: string
                        ranges:
                          description: The parameters. Their order does not change the points.
                          items:
                            description: One parameter of a sample, with `from` and `to`, or with `values`.
                            properties:
                              from:
                                description: The lower end.
                                x-kubernetes-preserve-unknown-fields: true
                              integer:
                                description: >-
                                  Give whole numbers, with both ends included. Otherwise a number has 12
                                  significant digits.
                                nullable: true
                                type: boolean
                              name:
                                description: An identifier.
                                maxLength: 63
                                minLength: 1
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                type: string
                              scale:
                                description: "How numbers are spread between two ends: `Linear` (default) for equal differences, or `Log` for equal ratios."
                                enum:
                                - Linear
                                - Log
                                nullable: true
                                type: string
                              to:
                                description: The upper end.
                                x-kubernetes-preserve-unknown-fields: true
                              values:
                                description: Strings, numbers or booleans to choose from, each as likely as another.
                                items:
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 100000
                                minItems: 1
                                nullable: true
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - name
                            type: object
                          maxItems: 1000
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        seed:
                          description: >-
                            Each seed gives other points. With 0, the default, `Sobol` is the plain
                            sequence of Joe and Kuo.
                          format: int64
                          maximum: 9007199254740991.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                      required:
                      - count
                      - method
                      - ranges
                      type: object
                    spaced:
                      description: So many numbers from one end to the other, on a linear or a logarithmic scale.
                      nullable: true
                      properties:
                        count:
                          description: How many numbers. One gives `from` alone.
                          format: int64
                          minimum: 1.0
                          type: integer
                        from:
                          description: The first number.
                          x-kubernetes-preserve-unknown-fields: true
                        scale:
                          description: "How numbers are spread between two ends: `Linear` (default) for equal differences, or `Log` for equal ratios."
                          enum:
                          - Linear
                          - Log
                          nullable: true
                          type: string
                        to:
                          description: The last number.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - count
                      - from
                      - to
                      type: object
                    table:
                      description: A point for each row of a table, whose header names the parameters.
                      nullable: true
                      properties:
                        allRows:
                          description: |-
                            Every row is meant as a point, even one that looks like a row of totals or of units. Default false: a table with
                            such a row is refused.
                          nullable: true
                          type: boolean
                        columns:
                          description: The names of the columns, for a file with no header.
                          items:
                            maxLength: 63
                            minLength: 1
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          maxItems: 1000
                          minItems: 1
                          nullable: true
                          type: array
                          x-kubernetes-list-type: atomic
                        configMapKeyRef:
                          description: A key of a ConfigMap, in `data` or `binaryData`. Editing it edits the Sweep.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_.-]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Go without it if it is missing. Otherwise the Sweep waits for it.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        csv:
                          description: The table's text.
                          nullable: true
                          type: string
                        delimiter:
                          description: "The one character between cells, such as \",\" or \"\\t\", or a space for aligned columns. Default: detected."
                          nullable: true
                          pattern: ^[\t !#-/:-@\[-`{-~]$
                          type: string
                        encoding:
                          description: |-
                            The name of an encoding, such as `windows-1252` or `shift_jis`, for a file that is neither UTF-8 nor marked by a
                            BOM.
                          maxLength: 40
                          minLength: 1
                          nullable: true
                          type: string
                        output:
                          description: With `step`, the file's path below that step's directory.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        step:
                          description: >-
                            The step that writes it. Steps over its columns are expanded when that step has
                            ended.
                          maxLength: 40
                          minLength: 1
                          nullable: true
                          type: string
                        stored:
                          description: An upload, or a file in one as `NAME/PATH`. Uploading it anew edits the Sweep.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    values:
                      description: |-
                        Strings, numbers or booleans. A string reaches the task byte for byte; a number is written in plain decimal.
                        Quote anything whose spelling matters, such as "010", "1.10" or "no". A list may not mix booleans and text.
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 100000
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    zip:
                      description: Entries of one length, taken in step. `zip` and `concat` nest two deep.
                      items:
                        oneOf:
                        - required:
                          - name
                          - values
                        - required:
                          - name
                          - range
                        - required:
                          - name
                          - spaced
                        - required:
                          - zip
                        - required:
                          - concat
                        - required:
                          - table
                        - required:
                          - sample
                        properties:
                          allowShellNames:
                            nullable: true
                            type: boolean
                          concat:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          name:
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          range:
                            nullable: true
                            properties:
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              step:
                                x-kubernetes-preserve-unknown-fields: true
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                              width:
                                format: int32
                                maximum: 64.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                            required:
                            - from
                            - to
                            type: object
                          sample:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              method:
                                enum:
                                - Sobol
                                - LatinHypercube
                                - Random
                                type: string
                              ranges:
                                items:
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    integer:
                                      nullable: true
                                      type: boolean
                                    name:
                                      maxLength: 63
                                      minLength: 1
                                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                      type: string
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    values:
                                      items:
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 100000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - name
                                  type: object
                                maxItems: 1000
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              seed:
                                format: int64
                                maximum: 9007199254740991.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                            required:
                            - count
                            - method
                            - ranges
                            type: object
                          spaced:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              scale:
                                enum:
                                - Linear
                                - Log
                                nullable: true
                                type: string
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - count
                            - from
                            - to
                            type: object
                          table:
                            nullable: true
                            properties:
                              allRows:
                                nullable: true
                                type: boolean
                              columns:
                                items:
                                  maxLength: 63
                                  minLength: 1
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                maxItems: 1000
                                minItems: 1
                                nullable: true
                                type: array
                                x-kubernetes-list-type: atomic
                              configMapKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              csv:
                                nullable: true
                                type: string
                              delimiter:
                                nullable: true
                                pattern: ^[\t !#-/:-@\[-`{-~]$
                                type: string
                              encoding:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              output:
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              step:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              stored:
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                            type: object
                          values:
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 100000
                            minItems: 1
                            nullable: true
                            type: array
                            x-kubernetes-list-type: atomic
                          zip:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      maxItems: 1000
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              placement:
                description: How the tasks are spread over pools and packed into jobs.
                nullable: true
                properties:
                  duplicateStragglers:
                    description: |-
                      Allow a second copy of a late task when no other work is left. The first to succeed counts, and the other
                      is cancelled. Default false, since tasks may have side effects.
                    nullable: true
                    type: boolean
                  objective:
                    description: |-
                      What placement makes small. `FinishSoonest` (default) ends the last task early. `MeanOverhead` keeps the mean wait
                      of a job low, and looks at nothing but the pools' `perJob` and `base`.
                    enum:
                    - FinishSoonest
                    - MeanOverhead
                    nullable: true
                    type: string
                  pipelining:
                    description: "Default true: a task starts when its own inputs exist. False waits for the whole of each earlier step."
                    nullable: true
                    type: boolean
                  tasksPerJob:
                    description: |-
                      Give each job this many tasks, and no more later. By default a job starts with a few, and is sent more
                      for as long as it is of use.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  waitTimeout:
                    description: |-
                      The longest wait in a queue, such as `50m`, before a job is removed and its work placed again. It doubles
                      for each time in a row that it passes on one pool. By default work leaves a queued job when another could end
                      it sooner, and a job is removed only if later ones pass it.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              pools:
                description: "The BackendPools to run on. Default: every pool in the namespace that is not `explicitOnly`."
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 64
                minItems: 1
                nullable: true
                type: array
                x-kubernetes-list-type: set
              reuse:
                description: |-
                  Which stored successes count. `SameSetup` (default): only those that ran with the `setup`, `env` and default image
                  that their pool has now; the others run again. `AnySetup`: all of them.
                enum:
                - SameSetup
                - AnySetup
                nullable: true
                type: string
              stepDefaults:
                description: >-
                  What all steps have unless they say otherwise. `env` and `files` are merged by
                  name and path, and `resources` by field.
                nullable: true
                properties:
                  command:
                    description: |-
                      The program and its arguments, run without a shell in a fresh directory. `$(name)` is a parameter,
                      `$(env.NAME)` a variable at the site, and `$$(name)` the text `$(name)`.
                    items:
                      x-kubernetes-int-or-string: true
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: >-
                      Variables, which beat the pool's. `$(name)` and `$(env.NAME)` work in their
                      values.
                    items:
                      description: A task's variable, with `value` or `valueFrom`.
                      properties:
                        name:
                          description: An identifier.
                          maxLength: 255
                          minLength: 1
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        value:
                          description: "Default: empty."
                          maxLength: 65536
                          nullable: true
                          type: string
                        valueFrom:
                          description: Where to take the value from. Nothing in it is substituted.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A key of a ConfigMap. Editing its value edits the Sweep.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: >-
                                A key of a Secret with the label `sweepgrid.dev/task-env=true`. A new value
                                runs no task again.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of secretKeyRef and configMapKeyRef
                            rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give value or valueFrom, not both
                        rule: "!(has(self.value) && has(self.valueFrom))"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  expectedDuration:
                    description: >-
                      About how long one task takes, such as `90s`. A hint, used until run times have
                      been measured.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  files:
                    description: Files to place in the task's directory.
                    items:
                      description: >-
                        A file for the task's directory, with exactly one of `content`,
                        `configMapKeyRef` and `stored`.
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap. Editing its value edits the Sweep.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_.-]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Go without it if it is missing. Otherwise the Sweep waits for it.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        content:
                          description: Its text. Nothing in it is substituted.
                          maxLength: 1048576
                          nullable: true
                          type: string
                        executable:
                          description: >-
                            Make the file executable. Default false, or for a stored file, as it was
                            uploaded.
                          nullable: true
                          type: boolean
                        path:
                          description: Below the task's directory, such as `conf/run.ini`.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        stored:
                          description: |-
                            The name of an upload, or a path within one that is a folder, such as `reads/$(sample).fastq`.
                            A task may change what it gets, though a large file can be read-only. Uploading it anew edits the Sweep.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of content, configMapKeyRef and stored
                        rule: "[has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  image:
                    description: |-
                      A container image, such as `python:3.13`. Only `kubernetes` pools and pools with `apptainer` can run it.
                      The latter also take the absolute path of an image at the site.
                    maxLength: 512
                    nullable: true
                    pattern: ^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$
                    type: string
                  maxResumes:
                    description: |-
                      How often a task may go on after its job has ended under it, as at a walltime, if it has got further in
                      `$SWEEP_CHECKPOINT_DIR` each time. These attempts use no retry. Default 100.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  outputs:
                    description: |-
                      Globs of the files to keep, below the task's directory: `*`, `?`, `[a-z]` and `**`. A directory is kept whole.
                      Each must match something, or the attempt fails. `sweepgrid download` fetches them, and later steps take them as
                      inputs. Unset, the files that the task made or changed are kept for `download` alone. `[]` keeps none.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  resources:
                    description: "What one task needs. Default: one CPU."
                    nullable: true
                    properties:
                      cpu:
                        description: CPUs, on one node. A fraction is rounded up. Default 1.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                      gpu:
                        description: >-
                          GPUs, which the task finds in `CUDA_VISIBLE_DEVICES`. Only pools whose `limits`
                          give GPUs can run it.
                        format: int32
                        maximum: 64.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      memory:
                        description: Memory, such as `4Gi`.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  retries:
                    description: |-
                      Further attempts after a failure, on another pool if there is one. Default 1.
                      The first ten attempts that are lost with their job use none.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  revision:
                    description: |-
                      Any text. Change it to run every task again when something that sweepgrid cannot see has changed,
                      such as code at the site.
                    maxLength: 1024
                    nullable: true
                    type: string
                  runTimeout:
                    description: >-
                      The longest run of one attempt, such as `1h30m`. Then it gets SIGTERM, and
                      SIGKILL 10 s later.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  script:
                    description: "A script, run by its `#!` line or else by `sh -e`. Nothing in it is substituted: parameters are variables."
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  workingDir:
                    description: |-
                      Where the program starts. Default: the task's directory, `$SWEEP_DIR`, to which `files` and `outputs` are
                      always relative.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              steps:
                description: Instead of `task`, a workflow.
                items:
                  description: "One step of a workflow: a task, and how it follows other steps."
                  properties:
                    after:
                      description: |-
                        The steps that it needs. A task finds their outputs in `inputs/STEP/`, or in `inputs/STEP/TASK/` if it gathers
                        several, and their rows of results in `inputs/STEP.csv`.
                      items:
                        maxLength: 40
                        type: string
                      maxItems: 64
                      nullable: true
                      type: array
                      x-kubernetes-list-type: set
                    command:
                      description: |-
                        The program and its arguments, run without a shell in a fresh directory. `$(name)` is a parameter,
                        `$(env.NAME)` a variable at the site, and `$$(name)` the text `$(name)`.
                      items:
                        x-kubernetes-int-or-string: true
                      maxItems: 1024
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    env:
                      description: >-
                        Variables, which beat the pool's. `$(name)` and `$(env.NAME)` work in their
                        values.
                      items:
                        description: A task's variable, with `value` or `valueFrom`.
                        properties:
                          name:
                            description: An identifier.
                            maxLength: 255
                            minLength: 1
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          value:
                            description: "Default: empty."
                            maxLength: 65536
                            nullable: true
                            type: string
                          valueFrom:
                            description: Where to take the value from. Nothing in it is substituted.
                            nullable: true
                            properties:
                              configMapKeyRef:
                                description: A key of a ConfigMap. Editing its value edits the Sweep.
                                nullable: true
                                properties:
                                  key:
                                    description: The key.
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              secretKeyRef:
                                description: >-
                                  A key of a Secret with the label `sweepgrid.dev/task-env=true`. A new value
                                  runs no task again.
                                nullable: true
                                properties:
                                  key:
                                    description: The key.
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - message: give exactly one of secretKeyRef and configMapKeyRef
                              rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: give value or valueFrom, not both
                          rule: "!(has(self.value) && has(self.valueFrom))"
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    expectedDuration:
                      description: >-
                        About how long one task takes, such as `90s`. A hint, used until run times have
                        been measured.
                      maxLength: 32
                      nullable: true
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    files:
                      description: Files to place in the task's directory.
                      items:
                        description: >-
                          A file for the task's directory, with exactly one of `content`,
                          `configMapKeyRef` and `stored`.
                        properties:
                          configMapKeyRef:
                            description: A key of a ConfigMap. Editing its value edits the Sweep.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                maxLength: 253
                                pattern: ^[A-Za-z0-9_.-]+$
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                              optional:
                                description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                nullable: true
                                type: boolean
                            required:
                            - key
                            - name
                            type: object
                          content:
                            description: Its text. Nothing in it is substituted.
                            maxLength: 1048576
                            nullable: true
                            type: string
                          executable:
                            description: >-
                              Make the file executable. Default false, or for a stored file, as it was
                              uploaded.
                            nullable: true
                            type: boolean
                          path:
                            description: Below the task's directory, such as `conf/run.ini`.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          stored:
                            description: |-
                              The name of an upload, or a path within one that is a folder, such as `reads/$(sample).fastq`.
                              A task may change what it gets, though a large file can be read-only. Uploading it anew edits the Sweep.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - path
                        type: object
                        x-kubernetes-validations:
                        - message: give exactly one of content, configMapKeyRef and stored
                          rule: "[has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)"
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-map-keys:
                      - path
                      x-kubernetes-list-type: map
                    image:
                      description: |-
                        A container image, such as `python:3.13`. Only `kubernetes` pools and pools with `apptainer` can run it.
                        The latter also take the absolute path of an image at the site.
                      maxLength: 512
                      nullable: true
                      pattern: ^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$
                      type: string
                    maxParallel:
                      description: The most of its tasks that run at once.
                      format: int32
                      maximum: 10000000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    maxResumes:
                      description: |-
                        How often a task may go on after its job has ended under it, as at a walltime, if it has got further in
                        `$SWEEP_CHECKPOINT_DIR` each time. These attempts use no retry. Default 100.
                      format: int32
                      maximum: 10000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: Lower-case letters, digits and dashes.
                      maxLength: 40
                      pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                      type: string
                    outputs:
                      description: |-
                        Globs of the files to keep, below the task's directory: `*`, `?`, `[a-z]` and `**`. A directory is kept whole.
                        Each must match something, or the attempt fails. `sweepgrid download` fetches them, and later steps take them as
                        inputs. Unset, the files that the task made or changed are kept for `download` alone. `[]` keeps none.
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    over:
                      description: |-
                        The parameters that it runs once for each combination of. Fewer than an earlier step's gathers, and `[]` runs
                        once. Default: those of its `after` steps and of the tables that they write; with no `after`, all that it can have.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 1000
                      nullable: true
                      type: array
                      x-kubernetes-list-type: set
                    pools:
                      description: The BackendPools to run it on, in place of the Sweep's.
                      items:
                        maxLength: 253
                        minLength: 1
                        type: string
                      maxItems: 64
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-type: set
                    resources:
                      description: "What one task needs. Default: one CPU."
                      nullable: true
                      properties:
                        cpu:
                          description: CPUs, on one node. A fraction is rounded up. Default 1.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                          x-kubernetes-int-or-string: true
                        gpu:
                          description: >-
                            GPUs, which the task finds in `CUDA_VISIBLE_DEVICES`. Only pools whose `limits`
                            give GPUs can run it.
                          format: int32
                          maximum: 64.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        memory:
                          description: Memory, such as `4Gi`.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                          x-kubernetes-int-or-string: true
                      type: object
                    retries:
                      description: |-
                        Further attempts after a failure, on another pool if there is one. Default 1.
                        The first ten attempts that are lost with their job use none.
                      format: int32
                      maximum: 100.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    revision:
                      description: |-
                        Any text. Change it to run every task again when something that sweepgrid cannot see has changed,
                        such as code at the site.
                      maxLength: 1024
                      nullable: true
                      type: string
                    runTimeout:
                      description: >-
                        The longest run of one attempt, such as `1h30m`. Then it gets SIGTERM, and
                        SIGKILL 10 s later.
                      maxLength: 32
                      nullable: true
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    script:
                      description: "A script, run by its `#!` line or else by `sh -e`. Nothing in it is substituted: parameters are variables."
                      maxLength: 262144
                      minLength: 1
                      nullable: true
                      type: string
                    tolerateFailures:
                      description: "Run with the inputs that succeeded. Default false: a task whose input failed is skipped."
                      nullable: true
                      type: boolean
                    workingDir:
                      description: |-
                        Where the program starts. Default: the task's directory, `$SWEEP_DIR`, to which `files` and `outputs` are
                        always relative.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                minItems: 1
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: >-
                  While true, running tasks finish, queued jobs are withdrawn, and nothing new
                  starts.
                nullable: true
                type: boolean
              task:
                description: What runs at each point. It is the one step, named `main`.
                nullable: true
                properties:
                  command:
                    description: |-
                      The program and its arguments, run without a shell in a fresh directory. `$(name)` is a parameter,
                      `$(env.NAME)` a variable at the site, and `$$(name)` the text `$(name)`.
                    items:
                      x-kubernetes-int-or-string: true
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: >-
                      Variables, which beat the pool's. `$(name)` and `$(env.NAME)` work in their
                      values.
                    items:
                      description: A task's variable, with `value` or `valueFrom`.
                      properties:
                        name:
                          description: An identifier.
                          maxLength: 255
                          minLength: 1
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        value:
                          description: "Default: empty."
                          maxLength: 65536
                          nullable: true
                          type: string
                        valueFrom:
                          description: Where to take the value from. Nothing in it is substituted.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A key of a ConfigMap. Editing its value edits the Sweep.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: >-
                                A key of a Secret with the label `sweepgrid.dev/task-env=true`. A new value
                                runs no task again.
                              nullable: true
                              properties:
                                key:
                                  description: The key.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: Go without it if it is missing. Otherwise the Sweep waits for it.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of secretKeyRef and configMapKeyRef
                            rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give value or valueFrom, not both
                        rule: "!(has(self.value) && has(self.valueFrom))"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  expectedDuration:
                    description: >-
                      About how long one task takes, such as `90s`. A hint, used until run times have
                      been measured.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  files:
                    description: Files to place in the task's directory.
                    items:
                      description: >-
                        A file for the task's directory, with exactly one of `content`,
                        `configMapKeyRef` and `stored`.
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap. Editing its value edits the Sweep.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_.-]+$
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            optional:
                              description: Go without it if it is missing. Otherwise the Sweep waits for it.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        content:
                          description: Its text. Nothing in it is substituted.
                          maxLength: 1048576
                          nullable: true
                          type: string
                        executable:
                          description: >-
                            Make the file executable. Default false, or for a stored file, as it was
                            uploaded.
                          nullable: true
                          type: boolean
                        path:
                          description: Below the task's directory, such as `conf/run.ini`.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        stored:
                          description: |-
                            The name of an upload, or a path within one that is a folder, such as `reads/$(sample).fastq`.
                            A task may change what it gets, though a large file can be read-only. Uploading it anew edits the Sweep.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of content, configMapKeyRef and stored
                        rule: "[has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - path
                    x-kubernetes-list-type: map
                  image:
                    description: |-
                      A container image, such as `python:3.13`. Only `kubernetes` pools and pools with `apptainer` can run it.
                      The latter also take the absolute path of an image at the site.
                    maxLength: 512
                    nullable: true
                    pattern: ^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$
                    type: string
                  maxResumes:
                    description: |-
                      How often a task may go on after its job has ended under it, as at a walltime, if it has got further in
                      `$SWEEP_CHECKPOINT_DIR` each time. These attempts use no retry. Default 100.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  outputs:
                    description: |-
                      Globs of the files to keep, below the task's directory: `*`, `?`, `[a-z]` and `**`. A directory is kept whole.
                      Each must match something, or the attempt fails. `sweepgrid download` fetches them, and later steps take them as
                      inputs. Unset, the files that the task made or changed are kept for `download` alone. `[]` keeps none.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  resources:
                    description: "What one task needs. Default: one CPU."
                    nullable: true
                    properties:
                      cpu:
                        description: CPUs, on one node. A fraction is rounded up. Default 1.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                      gpu:
                        description: >-
                          GPUs, which the task finds in `CUDA_VISIBLE_DEVICES`. Only pools whose `limits`
                          give GPUs can run it.
                        format: int32
                        maximum: 64.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      memory:
                        description: Memory, such as `4Gi`.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  retries:
                    description: |-
                      Further attempts after a failure, on another pool if there is one. Default 1.
                      The first ten attempts that are lost with their job use none.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  revision:
                    description: |-
                      Any text. Change it to run every task again when something that sweepgrid cannot see has changed,
                      such as code at the site.
                    maxLength: 1024
                    nullable: true
                    type: string
                  runTimeout:
                    description: >-
                      The longest run of one attempt, such as `1h30m`. Then it gets SIGTERM, and
                      SIGKILL 10 s later.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  script:
                    description: "A script, run by its `#!` line or else by `sh -e`. Nothing in it is substituted: parameters are variables."
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  workingDir:
                    description: |-
                      Where the program starts. Default: the task's directory, `$SWEEP_DIR`, to which `files` and `outputs` are
                      always relative.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              where:
                description: |-
                  A CEL expression that keeps a point when true. Parameters are strings in it: `int(seed) < 20`, `double(dt) > 0.1`.
                  The limit on points is counted before it.
                maxLength: 4096
                nullable: true
                type: string
            required:
            - parameters
            type: object
            x-kubernetes-validations:
            - message: give exactly one of task and steps
              rule: has(self.task) != has(self.steps)
            - fieldPath: .task
              message: give exactly one of command and script
              rule: "!has(self.task) || has(self.task.command) != has(self.task.script)"
          status:
            default:
              observedGeneration: -1
            description: How far the Sweep has come.
            nullable: true
            properties:
              completionTime:
                description: When it ended. An edit that adds work removes this.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: "`Ready` and `Succeeded`, with `Reconciling` or `Stalled` while one of them is true."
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
              estimatedCompletionTime:
                description: >-
                  When the last task is expected to end. Absent until a run time is measured or
                  given, and while tasks wait for their inputs.
                format: date-time
                nullable: true
                type: string
              failures:
                description: The first ten failed tasks.
                items:
                  description: A task that failed, as of its last attempt.
                  properties:
                    attempts:
                      description: How many times it ran.
                      format: int32
                      type: integer
                    exitCode:
                      description: Its exit code, or 128 plus the signal that ended it.
                      format: int32
                      nullable: true
                      type: integer
                    message:
                      description: Why it counts as failed.
                      type: string
                    parameters:
                      additionalProperties:
                        type: string
                      description: Its point, up to the twelfth parameter. Long values are cut.
                      type: object
                    pool:
                      description: Where it ran.
                      type: string
                    stderr:
                      description: The end of its stderr.
                      type: string
                    step:
                      description: In a workflow, its step.
                      nullable: true
                      type: string
                    task:
                      description: The task's key, as in `SWEEP_TASK` and the `sweep_task` column.
                      type: string
                  required:
                  - attempts
                  - message
                  - parameters
                  - pool
                  - task
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              notes:
                description: "What else is worth knowing: which tasks are stale or run again and why, what was not kept, and what was damaged."
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: >-
                  The generation of the spec that this status describes; -1 until the operator
                  has seen the Sweep.
                format: int64
                nullable: true
                type: integer
              observedRetry:
                description: The last value of the annotation `sweepgrid.dev/retry` that this status follows.
                nullable: true
                type: string
              operatorUrl:
                description: Where `sweepgrid results` reaches the operator.
                nullable: true
                type: string
              phase:
                description: The state of a Sweep in a word.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Invalid
                nullable: true
                type: string
              pools:
                description: The tasks on each pool.
                items:
                  description: One pool's part in a Sweep.
                  properties:
                    failed:
                      description: Tasks whose last attempt failed there.
                      format: int64
                      type: integer
                    name:
                      description: The BackendPool.
                      type: string
                    queued:
                      description: Tasks in its jobs that have not started.
                      format: int64
                      type: integer
                    reason:
                      description: Why the pool gets what it gets, or why it can take no work.
                      nullable: true
                      type: string
                    running:
                      description: Tasks running there.
                      format: int64
                      type: integer
                    succeeded:
                      description: Tasks that succeeded there.
                      format: int64
                      type: integer
                  required:
                  - failed
                  - name
                  - queued
                  - running
                  - succeeded
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              progress:
                description: Succeeded tasks out of all, such as 212/300.
                nullable: true
                type: string
              stale:
                description: |-
                  Of a Sweep that has ended, the successes that an edit of a pool has since made stale. They run again when the
                  Sweep is next edited or retried.
                format: int64
                nullable: true
                type: integer
              startTime:
                description: When the Sweep first ran.
                format: date-time
                nullable: true
                type: string
              steps:
                description: The tasks of each step of a workflow.
                items:
                  description: One step of a workflow.
                  properties:
                    message:
                      description: Why it has no tasks, or no pool.
                      nullable: true
                      type: string
                    name:
                      description: The step.
                      type: string
                    tasks:
                      description: Its tasks in each state.
                      properties:
                        failed:
                          description: Failed, with no retry left.
                          format: int64
                          type: integer
                        pending:
                          description: Not given to a pool, or waiting for their inputs.
                          format: int64
                          type: integer
                        queued:
                          description: In a job, and not started.
                          format: int64
                          type: integer
                        reused:
                          description: The part of `succeeded` that was found in the store.
                          format: int64
                          type: integer
                        running:
                          description: Started, and not ended.
                          format: int64
                          type: integer
                        skipped:
                          description: Never started, because an input failed or failures stopped the Sweep.
                          format: int64
                          type: integer
                        succeeded:
                          description: With a result.
                          format: int64
                          type: integer
                        total:
                          description: One for each step at each of its points.
                          format: int64
                          type: integer
                      required:
                      - failed
                      - pending
                      - queued
                      - reused
                      - running
                      - skipped
                      - succeeded
                      - total
                      type: object
                  required:
                  - name
                  - tasks
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              tasks:
                description: The tasks in each state.
                nullable: true
                properties:
                  failed:
                    description: Failed, with no retry left.
                    format: int64
                    type: integer
                  pending:
                    description: Not given to a pool, or waiting for their inputs.
                    format: int64
                    type: integer
                  queued:
                    description: In a job, and not started.
                    format: int64
                    type: integer
                  reused:
                    description: The part of `succeeded` that was found in the store.
                    format: int64
                    type: integer
                  running:
                    description: Started, and not ended.
                    format: int64
                    type: integer
                  skipped:
                    description: Never started, because an input failed or failures stopped the Sweep.
                    format: int64
                    type: integer
                  succeeded:
                    description: With a result.
                    format: int64
                    type: integer
                  total:
                    description: One for each step at each of its points.
                    format: int64
                    type: integer
                required:
                - failed
                - pending
                - queued
                - reused
                - running
                - skipped
                - succeeded
                - total
                type: object
            type: object
        required:
        - spec
        title: Sweep
        type: object
    served: true
    storage: true
    subresources:
      status: {}
