#!/bin/bash
#SBATCH --array=0-5
#SBATCH --cpus-per-task=1
#SBATCH --mem=100M
#SBATCH --time=5
#SBATCH --output=walk-%a.out
lengths=(100 1000)
steps=${lengths[SLURM_ARRAY_TASK_ID / 3]}
seed=$((SLURM_ARRAY_TASK_ID % 3 + 1))
sh walk.sh "$steps" "$seed"
