"""A side's Node, its packages, and the tools that install and load them."""
