"""The rules of the model, written once and compiled."""
