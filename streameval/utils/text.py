"""Text that every output can take."""


def encodable(text: str) -> str:
    """Paths and JSON may hold lone surrogates, which cannot be printed, stored or exported."""
    return text.encode(errors="replace").decode()
