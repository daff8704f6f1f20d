# The paper's Table 8: each row adds one thing. In the folder of Table 5, its first two need no further training.
score_on: val
protocol: openimages
settings:
  preset: paper-oid
  parts: open-images
methods:
  baseline:
  part-aware:
  16 epochs: {like: part-aware, epochs: 16}
  context head: {like: 16 epochs, context: true}
  SENet-154 and more anchors: {method: part-aware, preset: competition}
