"""The peer for `benchmarks.crawl`: Scrapy's sitemap spider, with trafilatura on every page.

Given a number after the sitemap's address, it only queues that many pages, and fetches none.
"""

import os
import sys
from collections.abc import Iterator
from typing import Any

from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response
from scrapy.spiders import SitemapSpider

SETTINGS = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}


class PlainSpider(SitemapSpider):
    name = "plain"

    def parse(self, response: Response) -> Iterator[dict[str, Any]]:
        import trafilatura

        text = trafilatura.extract(response.text, url=response.url, with_metadata=True)
        yield {"text": text, "video": response.css("video::attr(src)").get()}


class QueueingSpider(SitemapSpider):
    name = "queueing"
    left: int

    async def start(self) -> Any:
        self.crawler.signals.connect(self.crawler.engine.pause, signals.response_received)
        async for request in super().start():
            yield request
        self.crawler.signals.connect(self.count, signals.request_scheduled)

    def count(self) -> None:
        self.left -= 1
        if not self.left:
            os._exit(0)


if __name__ == "__main__":
    process = AsyncCrawlerProcess(SETTINGS)
    if len(sys.argv) > 2:
        process.crawl(QueueingSpider, sitemap_urls=sys.argv[1:2], left=int(sys.argv[2]))
    else:
        process.crawl(PlainSpider, sitemap_urls=sys.argv[1:])
    process.start()
