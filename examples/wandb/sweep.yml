# wandb sweep --project PROJECT examples/wandb/sweep.yml
# DATA=photos/ wandb agent ENTITY/PROJECT/SWEEP_ID
program: leaflight
method: bayes
run_cap: 20
metric:
  name: final/log_loss
  goal: minimize
parameters:
  model.lr:
    distribution: log_uniform_values
    min: 0.00005
    max: 0.005
  model.weight_decay:
    values: [0.0, 0.01, 0.1]
  model.label_smoothing:
    values: [0.0, 0.05, 0.1]
  data.batch_size:
    values: [16, 32]
command:
  # The agent fills in ${envvar:...} before it has chosen a trial's id, so a shell has to name the run folder.
  - sh
  - -c
  - exec leaflight fit "$DATA" --out "runs/sweep/$WANDB_RUN_ID" --wandb "${WANDB_PROJECT:-leaflight}" "$@"
  - ${program}
  - ${args}
