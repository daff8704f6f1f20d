# Half of the boxes deleted one by one, on the data and with the budget of voc-methods.yaml.
classes: [bicycle, bus, cat, dog, horse, motorbike]
score_on: test
protocol: coco
alphas: [0.5]
per_box: true
settings:
  preset: small
  steps: 800
  repeat_below: 0
methods: [baseline, auto]
