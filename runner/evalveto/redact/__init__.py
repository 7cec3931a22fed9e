"""Finding secrets and personal data, and hiding them, with free text, chunks and closed cases."""
