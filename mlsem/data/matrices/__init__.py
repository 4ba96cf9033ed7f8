"""Published matrices: `source` to `cells` to `layout` to `triangle` to `moments`."""
