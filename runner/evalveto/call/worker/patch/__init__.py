"""`app.patch`: scripted tools in the place of real functions.

A function's body is replaced as its file is compiled. So no name, decorator or tool object ever holds the real one.
"""
