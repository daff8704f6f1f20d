"""The steps of `fetch`: where the public datasets are, and downloading them."""
