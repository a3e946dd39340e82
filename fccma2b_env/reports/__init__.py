"""Figures, tables and a page, made from a study's results."""
