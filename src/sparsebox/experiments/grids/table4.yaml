# The paper's Table 4: score thresholds for pseudo labels. Run it with --data COCO2017.
# The paper gives no alpha; its best row equals Table 3's at 0.3.
score_on: val
protocol: coco
alphas: [0.3]
settings:
  preset: paper-coco
methods:
  baseline:
  uniform 0.3: {method: pseudo-label, pseudo_threshold: 0.3}
  uniform 0.5: {method: pseudo-label, pseudo_threshold: 0.5}
  precision 0.3: {method: pseudo-label, pseudo_precision: 0.3}
  precision 0.5: {method: pseudo-label, pseudo_precision: 0.5}
  precision 0.7: {method: pseudo-label, pseudo_precision: 0.7}
  precision 0.5, positive at 0.8: {method: pseudo-label, pseudo_precision: 0.5, pseudo_positive_precision: 0.8}
