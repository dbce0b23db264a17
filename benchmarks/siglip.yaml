# What do a stronger backbone and the class names add? docs/results.md has the scores.
base: {preset: probe, backbone: siglip_base, label_seed: each}
tune: true
seeds: 5
points:
  hill, patch: {method: hill, head: patch}
  full, patch: {method: full, head: patch}
  an, patch: {method: an, head: patch}
  em, patch: {method: em, head: patch}
  logistic: {method: logistic}
  full: {method: full}
  an: {method: an}
  em: {method: em}
  hill: {method: hill}
  zero_shot, patch: {method: zero_shot, head: patch}
  hill from names: {method: hill, head_init: text}
  hill from names, patch: {method: hill, head_init: text, head: patch}
  vlpl on DINOv2: {method: vlpl, backbone: dinov2_small}
  gpr on DINOv2: {method: gpr, backbone: dinov2_small}
