"""Published matrices.

A table passes from `source` through `cells`, `rows`, `layout`, `triangle` and `diagonal` to
`moments`. Whatever does not fit a whole square or triangle on the way is refused.
"""
