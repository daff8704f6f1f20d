"""What the writers of all formats share: placing images, units, and saying what a format cannot hold."""
