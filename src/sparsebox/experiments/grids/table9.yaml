# The paper's Table 9, which shares three runs with Table 8. The paper does not list its ensemble's members.
# Its test labels are not public, so half of the validation images set the weights, and the other half are scored.
score_on: val
tune_on: val
protocol: openimages
against: single best
settings:
  preset: paper-oid
  parts: open-images
methods:
  single best: {method: part-aware, preset: competition, tta: true}
  SE-ResNeXt: {method: part-aware, epochs: 16, tta: true, listed: false}
  context head: {like: SE-ResNeXt, context: true, listed: false}
  rarest 100: {from: single best, method: federated, rarest: 100, epochs: 4, learning_rate: 0.002, listed: false}
  rarest 250: {like: rarest 100, rarest: 250, class_balance: 1, listed: false}
ensembles:
  ensemble: {of: [single best, SE-ResNeXt, context head, rarest 100, rarest 250]}
  ensemble with validation weights:
    of: [single best, SE-ResNeXt, context head, rarest 100, rarest 250]
    weights: validation
