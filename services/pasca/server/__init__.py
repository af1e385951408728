"""The server owns the truth: the ledger, the data sets and the artefacts."""
