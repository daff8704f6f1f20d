"""One writer for each foreign format, in the layout that its own tools expect. `convert` lists them."""
