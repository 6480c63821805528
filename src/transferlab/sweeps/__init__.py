"""Optuna studies. The only package that imports optuna."""
