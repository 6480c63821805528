"""Runs, stores and logged models. The only package that imports mlflow."""
