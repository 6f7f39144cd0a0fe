# Counts the reads, and the share of G and C in them.
{ bases += length($0); gc += gsub(/[GC]/, "") }
END { printf "reads=%d\ngc_percent=%.1f\n", NR, 100 * gc / bases }
