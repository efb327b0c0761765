"""The command line: parse, call, print. Commands import what they need only when they run."""
