"""Finding the boxes that a dataset lacks, letting a person judge them, and adding those that pass."""
