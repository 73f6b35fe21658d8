"""The ledger of files, their records, and the actuals that are derived from them."""
