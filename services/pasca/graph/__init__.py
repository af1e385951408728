"""Tables to graph. This file imports nothing, so that the options load quickly."""
