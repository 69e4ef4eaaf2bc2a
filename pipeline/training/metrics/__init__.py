"""The papers' metrics. None of them needs torch."""
