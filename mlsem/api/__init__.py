"""The public functions. They only check arguments and call the layers below."""
