"""The `crawl` section of the configuration."""

from pydantic import BaseModel, Field, field_validator

MB = 1_000_000


class CrawlSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    contact: str | None = Field(
        None, description="An e-mail or web address for publishers, sent in the User-Agent"
    )
    delay_s: float = Field(1, ge=0, description="Least time between two requests to one host")
    concurrency: int = Field(4, ge=1, le=32, description="Pages of one site worked on at once")
    max_wait_s: float = Field(
        120, ge=0, description="A host that asks for a longer wait is left to the next run"
    )
    private_hosts: tuple[str, ...] = Field(
        (), description="Hosts, besides the sites' own, that may have a private address"
    )

    idle_timeout_s: float = Field(20, gt=0, description="Longest silence within any response")
    page_timeout_s: float = Field(30, gt=0, description="Deadline for a page, picture or playlist")
    listing_timeout_s: float = Field(120, gt=0, description="Deadline for a sitemap or feed")
    video_timeout_s: float = Field(1800, gt=0, description="Deadline for a video file or stream")
    min_video_kb_per_s: float = Field(
        10, ge=0, description="A video that arrives more slowly for idle_timeout_s is broken off"
    )
    max_page_mb: float = Field(10, gt=0, description="Largest page or playlist, once inflated")
    max_listing_mb: float = Field(53, gt=0, description="Largest sitemap or feed, once inflated")
    max_cover_mb: float = Field(30, gt=0, description="Largest cover")
    max_video_mb: float = Field(2000, gt=0, description="Largest video, all segments together")
    min_free_mb: float = Field(500, ge=0, description="Any stage stops with less disk space left")

    max_link_depth: int = Field(
        15, ge=0, description="Links followed in a row without coming to a new article"
    )
    max_barren_pages: int = Field(
        1000, ge=1, description="Linked pages without a new article after which links are dropped"
    )
    max_attempts: int = Field(
        8, ge=1, description="Attempts at a failing address, 1, 1, 2, 4... runs apart"
    )
    recheck_media_days: float = Field(
        14, ge=0, description="Days between two looks at the headers of an article's media"
    )
    recheck_articles: int = Field(
        100, ge=0, description="Most old articles of a site checked in a run, oldest first"
    )
    recheck_sections: int = Field(
        50, ge=0, description="Most section pages of a site read again in a run, for new links"
    )
    recheck_recent: int = Field(
        50, ge=0, description="Most new listed pages with no video, or a 404, read again in a run"
    )
    recheck_sitemaps: int = Field(
        10,
        ge=0,
        description="Most sitemaps fetched in a run although their index dates them as old",
    )

    @field_validator("contact")
    @classmethod
    def _check_contact(cls, contact: str | None) -> str | None:
        if contact is not None and not (contact and contact.isprintable()):
            raise ValueError("must be one line of printable text, such as an e-mail or web address")
        return contact
