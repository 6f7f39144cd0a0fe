# Keeps the bases of each read that has no unknown base.
NR % 4 == 2 && !/N/
