# The paper's Table 6: each part class of Open Images. In the folder of Table 5, it needs no further training.
score_on: val
protocol: openimages
report: parts
settings:
  preset: paper-oid
  parts: open-images
methods: [baseline, part-aware]
