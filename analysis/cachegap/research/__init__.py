"""The measurements behind the book: the reproduction of the posts, and the public
ensemble.
"""
