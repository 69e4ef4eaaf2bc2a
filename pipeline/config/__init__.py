"""The validated configuration, and how its layers are put together."""

from pipeline.config.loading import load_config
from pipeline.config.schema import Config, ExtractSettings, FilterSettings, SplitSettings

__all__ = ["Config", "ExtractSettings", "FilterSettings", "SplitSettings", "load_config"]
