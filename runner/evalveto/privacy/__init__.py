"""Finding secrets and personal data in text and JSON values, and hiding them."""
