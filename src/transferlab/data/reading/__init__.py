"""From a folder, table or archive to images with labels and given splits. Starts in layouts.py.

Nothing that could be a label or a split is passed over in silence. What can be read in two ways
is refused, with the file or folder named and the options that choose between the readings.
"""
