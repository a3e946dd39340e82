"""The rules that were designed for this benchmark."""
