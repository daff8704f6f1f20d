# The paper's Table 6 on VOC2007's heads, hands and feet, which only some images with people have boxes of.
voc_parts: true
classes: [person, head, hand, foot]
score_on: test
protocol: coco
report: parts
settings:
  preset: small
  steps: 1000
  backbone_rate: 1
  parts: {person: [head, hand, foot]}
methods: [baseline, part-aware]
