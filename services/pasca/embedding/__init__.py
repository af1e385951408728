"""FastRP node embeddings (Chen et al., 2019, arXiv:1908.11512)."""
