"""The ledger beside an output, which says what was analysed, and by which model."""
