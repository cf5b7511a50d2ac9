"""The built-in operators, one file for each family."""
