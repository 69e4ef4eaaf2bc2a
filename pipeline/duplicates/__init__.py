"""Recognises near-duplicate videos and texts, with no disk and no ledger.

Each kind is judged in three steps of rising cost: lookup hashes find candidates, a small sketch
rules most of them out, and only a comparison of the contents themselves calls one a duplicate.
"""
