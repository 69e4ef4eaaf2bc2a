"""A human evaluation: its plan, its stored ratings, its results and its web pages."""
