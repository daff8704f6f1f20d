"""Dataset formats. Each module finds, reads and writes one; `load` and `convert` hold the tables that list them."""
