# The paper's Table 3 on five classes of VOC2007, at a size that a CPU can train.
classes: [bicycle, bus, cat, dog, horse]
score_on: test
protocol: coco
alphas: [0.5]
settings:
  preset: small
  steps: 1000
methods: [baseline, oracle-ignore, pseudo-label, soft-sampling, oracle-positive]
