"""Asynchronous training of any torch model by a team of workers and its parameter servers."""
