"""Fitting a linear layer on a frozen backbone's features."""
