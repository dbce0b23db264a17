# Which rate suits `small`? Read each point's `val_map` in the JSON, and no test score.
base:
  preset: small
factors:
  method: [an, cs]
  lr: [3e-4, 1e-3, 3e-3]
seeds: 1
