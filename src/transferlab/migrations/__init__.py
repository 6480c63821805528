"""Reading what an earlier format version stored. Every difference between versions is in here.

A field that an earlier version lacks and that has a default, such as a model's `origin`, needs no
entry.
"""
