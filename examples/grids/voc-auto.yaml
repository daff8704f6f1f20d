# What each ingredient of `auto` adds, on the data and with the budget of voc-methods.yaml.
classes: [bicycle, bus, cat, dog, horse, motorbike]
score_on: val
protocol: coco
alphas: [0.5]
settings:
  preset: small
  steps: 800
  repeat_below: 0
methods:
  baseline:
  repeats: {method: auto, auto_propensity: false, auto_boxes: false}
  repeats, propensity: {method: auto, auto_boxes: false}
  auto:
