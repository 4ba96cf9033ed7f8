"""The formats of data files. `mlsem.data.files` chooses among them."""
