"""All that a saved model needs.

This package is copied into every logged model, so it uses relative imports and
nothing else of transferlab.
"""
