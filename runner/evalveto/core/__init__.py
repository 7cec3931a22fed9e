"""Small pieces that every stage uses: errors, limits, files, JSON values and their paths, patterns and wording."""
