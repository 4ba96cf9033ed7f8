"""Relations that hold for any model, checked on random models, data and options."""
