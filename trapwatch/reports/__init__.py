"""Tables and pictures for people: counts, exports and backtests."""
