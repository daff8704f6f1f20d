# The paper's Table 5: methods on Open Images. Run it with --data and the Challenge 2018 files.
score_on: val
protocol: openimages
settings:
  preset: paper-oid
  parts: open-images
methods: [baseline, pseudo-label, part-aware]
