"""The SQLite file of a node, which is the truth; everything downstream is a copy."""
