"""Sources of fields: cameras and traps."""
