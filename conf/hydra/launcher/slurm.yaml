# roaddet train -m hydra/launcher=slurm hydra.launcher.nodes=4 hydra.launcher.gpus_per_node=8 ...
# Every key of submitit's Slurm launcher can be set, such as partition, account and mem_gb.
defaults:
  - submitit_slurm

nodes: 1
gpus_per_node: 1  # null for CPU jobs, with tasks_per_node set
tasks_per_node: ${hydra.launcher.gpus_per_node}
cpus_per_task: 8
timeout_min: 1440
# Slurm warns this long before the time limit. The job then saves and requeues itself, this many times.
signal_delay_s: 120
max_num_timeout: 20
additional_parameters:
  requeue: true
setup:
  # A failed job's rank 0 exits with status 1, which must not end the others before they store their results.
  - export SLURM_KILL_BAD_EXIT=0
  # Slurm 22.05 and 23.02 do not hand cpus_per_task on to srun.
  - '[ -z "$SLURM_CPUS_PER_TASK" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK'
