"""From a folder, table or archive to images with labels and given splits. Starts in layouts.py.

Each step lists the readings that fit, and keeps those that it has a reason to prefer. If one is
left, it is taken. If several are, the data are refused, with the option that chooses each.
Nothing that could be a label or a split is passed over in silence.
"""
