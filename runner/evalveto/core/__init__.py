"""Small pieces that every stage uses: errors, JSON values, field paths, limits."""
