# What does each kind of knowledge about label counts add?
# The named methods are rows of Table 1 in Gharib, Murena and Klami (2025).
base:
  method: cs_cd
  label_seed: each
points:
  AN: {method: an}
  CS: {method: cs, ticks: [Mean and max]}
  CS⇒CD without the count term: {gamma: 0, ticks: [Mean and max]}
  CS⇒CD: {ticks: [Mean and max, Distribution]}
  CS⇒IC: {method: cs_ic, ticks: [Mean and max, Distribution, Each count]}
  Full label: {method: full, ticks: [Mean and max, Distribution, Each count, All labels]}
names: {an: AN, cs: CS, cs_cd: CS⇒CD, cs_ic: CS⇒IC, full: Full label}
seeds: 3
