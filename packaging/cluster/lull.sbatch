#!/bin/sh
# Lends one GPU to a lull project for as long as the cluster has no other use for it.
#
#   sbatch --partition=scavenger lull.sbatch ~/lull.link [MORE FLAGS FOR lull-agent run]
#
# The file holds an account's link: see docs/clusters.md. LULL_AGENT names the program, if it is not
# on the PATH. The options of sbatch override those below.
#
#SBATCH --job-name=lull
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --gres=gpu:1
# The range lets the backfill scheduler fit the job into any gap of a quarter of an hour or more.
#SBATCH --time=4:00:00
#SBATCH --time-min=15
#SBATCH --nice=10000
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

if [ $# -eq 0 ]; then
    echo "Usage: sbatch lull.sbatch LINK_FILE [FLAG]..." >&2
    exit 2
fi
link=$1
shift

# A job that was given no GPU has no such variable, and CUDA would then offer it everyone else's.
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-}"
# Slurm numbers the GPUs in this order, and CUDA by default in another.
export CUDA_DEVICE_ORDER="${CUDA_DEVICE_ORDER:-PCI_BUS_ID}"

# What the job was really given, as [[DAYS-]HOURS:]MINUTES:SECONDS, or a word if there is no limit.
seconds=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%A %L' | awk -v job="$SLURM_JOB_ID" '
    $1 == job && $2 ~ /^[0-9]/ {
        n = split($2, part, /[-:]/)
        print part[n] + 60 * part[n - 1] + 3600 * part[n - 2] + 86400 * part[n - 3]
    }')

case " $* " in *" --time-limit"*) seconds= ;; esac
case " $* " in *" --exit-without-work"*) ;; *) set -- --exit-without-work 2m "$@" ;; esac
# exec, so that the agent itself gets the signals that are meant for this script.
exec "${LULL_AGENT:-lull-agent}" run --always --link "$link" ${seconds:+"--time-limit=${seconds}s"} "$@"
