"""From news sites to shards to a trained model: the stages and their command line."""

PACKAGES = ("pipeline", "crawlers", "extractors", "shards")  # Each logs under its own name.
