"""Creates the fingerprints of an article, and recognises its content after an erasure."""

from dataclasses import replace

from pipeline.duplicates.fingerprints import Fingerprint
from pipeline.ledger import Article, Ledger
from pipeline.project import Project
from pipeline.stages import contents
from pipeline.stages.recipes import Recipes
from pipeline.store import Store


def has_content(article: Article) -> bool:
    return bool(article.title or article.body or article.video_digest)


def create_fingerprints(project: Project, article: Article) -> list[Fingerprint]:
    """One for the article, and one for each of its earlier revisions."""
    store, recipes = Store(project.root), Recipes.recall(project.ledger)
    video_digest = contents.find_video_digest(project.root, article, lambda _: False)
    content = contents.read_extracted_content(article, video_digest, store, recipes)
    if content.footage is None:
        content = contents.add_raw_video(project, article, content)
    video_size_bytes = contents.get_video_size(project.root, article)
    fingerprints = [Fingerprint.from_content(content, video_size_bytes)]
    for row in project.ledger.revisions.list_earlier(article.key):
        fields = {name: row[name] for name in ("video_digest", "title", "abstract", "body")}
        revision = replace(article, **fields)
        # Equal footage is stored once.
        digest = None if revision.video_digest == content.video_digest else revision.video_digest
        earlier = contents.read_extracted_content(revision, digest, store, recipes)
        fingerprints.append(Fingerprint.from_content(earlier))
    return fingerprints


def save_fingerprints(project: Project, article: Article) -> None:
    """Call it before an erasure. A removed article's fingerprints are in its removal records."""
    if article.state != "removed" and has_content(article):
        records = [each.model_dump_json() for each in create_fingerprints(project, article)]
        project.ledger.erased_fingerprints.add(article.key, records)


def load_fingerprints(ledger: Ledger, key: str) -> list[Fingerprint]:
    """Of the revisions that were erased under `key`."""
    return list(map(Fingerprint.model_validate_json, ledger.erased_fingerprints.list_records(key)))


def has_erased_text(project: Project, article: Article) -> bool | None:
    """Whether this candidate's text is the story that was erased under `article.key`.

    None if no fingerprint with text is stored for that key.
    """
    fingerprints = [
        fingerprint
        for fingerprint in load_fingerprints(project.ledger, article.key)
        if fingerprint.words_digest or fingerprint.text_sketch
    ]
    if not fingerprints:
        return None
    content = contents.create_content(article, None)
    return any(fingerprint.is_same_story(content) for fingerprint in fingerprints)
