# The paper's Table 3: methods on sparse COCO. Run it with --data COCO2017.
score_on: val
protocol: coco
alphas: [0.3, 0.5, 0.7]
settings:
  preset: paper-coco
methods:
  baseline:
  oracle-ignore:
  pseudo-label:
  soft-sampling: {search_rates: [0.5, 1, 2, 3, 4]}
  oracle-positive:
