"""Pure arithmetic and rules, with no I/O: species, samples, concentrations and alerts."""
