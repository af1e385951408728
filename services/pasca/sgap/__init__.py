"""The scalable graph architecture paradigm of PaSca (Zhang et al., 2022), section 3."""
