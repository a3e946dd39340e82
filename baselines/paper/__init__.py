"""The algorithms of the FC-CMA2B paper."""
