#!/bin/sh
# Makes three small FASTQ files in ~/example-reads.
set -eu
mkdir -p ~/example-reads
reads() {
  sample=$1
  shift
  for bases; do printf '@read\n%s\n+\nIIIIIIII\n' "$bases"; done >~/example-reads/"$sample".fastq
}
reads liver1 ACGTACGT GGGGCCCC ACGTNNNN
reads liver2 AAAATTTT ACGTACGT
reads brain1 GGCCGGCC GGCCGGAT NNNNNNNN GGCCAATT
