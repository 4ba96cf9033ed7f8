"""Model text to statements with source positions. Text is never evaluated as Python."""
