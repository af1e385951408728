"""Stubs generated from proto/, and what both ends of the contract agree on."""

# gRPC refuses a message of more than 4 MiB.
CHUNK_BYTES = 2**20


def authorization(token: str) -> tuple[str, str]:
    return "authorization", f"Bearer {token}"
