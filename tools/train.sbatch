#!/bin/bash
# sbatch --partition=gpu tools/train.sbatch model=d7 trainer.batch_size=128 out=runs/d7
# Submit it where `python` has roaddet installed. Options before the file's name override those below.
#SBATCH --job-name=roaddet
#SBATCH --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=8
#SBATCH --time=24:00:00 --signal=USR1@120 --requeue --open-mode=append

# Slurm 22.05 and 23.02 do not hand --cpus-per-task on to srun.
[ -z "$SLURM_CPUS_PER_TASK" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
srun python -m roaddet train "$@" && exit
status=$?

# The last task of an array has the id of the whole array.
id=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
id=${id:-$SLURM_JOB_ID}
job=$(scontrol show job "$id")

# A job that was cancelled, or that Slurm has requeued itself, is no longer RUNNING.
# 138 is the time limit's warning (128 + SIGUSR1), and 143 is pre-emption (128 + SIGTERM).
if [[ $job == *JobState=RUNNING* && ($status == 138 || $status == 143 || $job == *PreemptTime=[!N]*) ]]; then
    scontrol requeue "$id"
fi
exit $status
