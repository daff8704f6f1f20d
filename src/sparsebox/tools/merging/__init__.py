"""The steps of `merge`: reading the sources, declaring absent classes, and joining the images that they share."""
