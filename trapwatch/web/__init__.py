"""The node's own page. It only reads."""
