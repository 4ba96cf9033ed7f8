"""Text, tables, plots, diagrams and the HTML page, for any kind of result."""
