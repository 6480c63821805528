"""The commands that train many models and compare them."""
