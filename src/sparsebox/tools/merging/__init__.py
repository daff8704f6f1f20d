"""The steps of `merge`: reading the sources, aligning their classes, and joining the pictures that they share."""
