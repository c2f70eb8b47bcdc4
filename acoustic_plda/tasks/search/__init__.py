"""Search an archive from a few examples: embed its windows, keep them in an index, and rank them."""
