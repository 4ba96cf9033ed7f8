"""The formats of data files. `mlsem.io.files` chooses among them."""
