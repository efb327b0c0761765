"""The daemon: its assembly, schedule, cycle and health."""
