"""The building blocks of compiled rules: bounds, choices, draws and messages."""
