"""The steps of a run. Each reads its work from the ledger and records what came of it."""
