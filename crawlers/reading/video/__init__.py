"""Finds the article's own video among the teasers, adverts, live streams and embeds."""

from crawlers.reading.video.candidate import Video
from crawlers.reading.video.choice import find_video, may_have_video, video_within

__all__ = ["Video", "find_video", "may_have_video", "video_within"]
