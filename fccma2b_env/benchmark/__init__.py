"""Comparing policies: evaluation, studies, statistics, reports and the command line."""
