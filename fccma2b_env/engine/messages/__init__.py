"""Message passing: what is told (`reports`), when it is sent (`protocols`) and how it travels
(`post`, which keeps its parcels in `wheel`)."""
