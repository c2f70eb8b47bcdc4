"""One module for each command. A command opens its inputs, guards its output, and returns a Summary."""
