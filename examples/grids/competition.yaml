# The parts of the paper's Tables 8 and 9, one at a time, on fully labelled construction-safety.
score_on: test
tune_on: val
protocol: coco
settings:
  preset: small
methods:
  baseline:
  a third longer: {like: baseline, steps: 1333}
  context head: {like: baseline, context: true}
  more anchors: {like: baseline, anchor_scales: [4, 5.7], anchor_ratios: [0.33, 0.5, 1, 2, 3]}
  class balance: {like: baseline, class_balance: 0.5}
  ResNet-50: {like: baseline, backbone: resnet50.a1_in1k}
  flips and scales: {like: baseline, tta: true}
  expert: {from: baseline, rarest: 2, steps: 300, learning_rate: 0.0002, listed: false}
  weak: {like: baseline, steps: 100, listed: false}
ensembles:
  baseline and expert: {of: [baseline, expert]}
  baseline and weak: {of: [baseline, weak]}
  baseline and weak, weighted: {of: [baseline, weak], weights: validation}
  all, suppressed:
    of: &all [baseline, a third longer, context head, more anchors, class balance, ResNet-50, expert]
    method: nms
  all, fused: {of: *all}
  all, fused and weighted: {of: *all, weights: validation}
