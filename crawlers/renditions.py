"""Which of a video's renditions to fetch."""

TARGET_HEIGHT_PX = 720


def rendition_rank(height_px: int) -> tuple[bool, int]:
    """A sort key that puts first the smallest rendition that gives 720p, or else the largest."""
    return height_px < TARGET_HEIGHT_PX, abs(height_px - TARGET_HEIGHT_PX)
