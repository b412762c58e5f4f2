"""One module for each kind of problem: its settings, its genes, and how it is scored."""
