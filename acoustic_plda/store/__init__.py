"""Files: our artifacts and tables, and the formats of other tools."""
