"""The search job: the front of SGAP models on a graph."""
