"""Recipes, figures, reports and the demo."""
