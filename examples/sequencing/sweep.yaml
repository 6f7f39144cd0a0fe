apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: sequencing}
spec:
  parameters:
    - table: {local: samples.csv}
  steps:
    - name: filter
      files:
        - {local: filter.awk}
        - {site: ~/example-reads/$(sample).fastq, path: reads.fastq}
      resources: {memory: $(memory)}
      script: awk -f filter.awk reads.fastq > clean.txt
      outputs: [clean.txt]
    - name: count
      after: [filter]
      over: [tissue]
      files: [{local: count.awk}]
      script: awk -f count.awk inputs/filter/*/clean.txt > "$SWEEP_RESULT"
