"""Networks that turn clips and frames into feature rows."""
