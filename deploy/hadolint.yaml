ignored:
  - DL3008  # Debian's archive drops a version once a security fix replaces it.
  - DL3013  # PIP_CONSTRAINT pins every package.
