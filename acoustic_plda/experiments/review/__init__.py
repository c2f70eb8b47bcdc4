"""aplda review: what is wrong with the data, and where the model fails."""
