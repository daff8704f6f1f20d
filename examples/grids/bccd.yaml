# BCCD as it is: many red cells have no box, in every split.
partial: [RBC]
score_on: test
protocol: coco
settings:
  preset: small
  steps: 400
methods: [baseline, auto]
