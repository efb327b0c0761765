"""Counts airborne fungal spores beside a trap, and warns before disease shows."""
