"""Changing one case in its file, and no other byte."""
