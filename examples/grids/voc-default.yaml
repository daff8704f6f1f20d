# The default preset on the six classes of voc-methods.yaml, with all labels.
classes: [bicycle, bus, cat, dog, horse, motorbike]
score_on: test
protocol: coco
methods: [baseline]
