"""The pages that raters see. Nothing in them, or in their addresses, names a system."""

from flask import Blueprint, abort, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue
from PIL import Image

from pipeline.errors import ArticleError
from pipeline.media.decode import read_frame
from pipeline.review.archive import Exhibit
from pipeline.review.pictures import to_framed_jpeg
from pipeline.review.rating.context import open_files, page, venue
from pipeline.review.rating.desk import Desk
from pipeline.review.rating.scales import SCALES
from pipeline.review.rating.study import CONTROL_BATCH, headline

MAX_NAME_CHARS = 60
PICTURE_WIDTH_PX = 768
RATER = "/raters/<int(max=1000000):rater>"
ITEM = f"{RATER}/items/<int:item>"

pages = Blueprint("rater", __name__)


@pages.get("/")
def welcome() -> ResponseReturnValue:
    return page("welcome", scales=SCALES[venue().study.kind], max_name_chars=MAX_NAME_CHARS)


@pages.post("/")
def enrol() -> ResponseReturnValue:
    name = " ".join(request.form.get("name", "").split())
    if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
        abort(400, f"Give a name of 1 to {MAX_NAME_CHARS} printable characters.")
    ratings, _ = open_files()
    return redirect(url_for(".resume", rater=ratings.enrol(name)), 303)


@pages.get(RATER)
def resume(rater: int) -> ResponseReturnValue:
    """Go to the first article that is not fully rated, or else to the pause between batches."""
    desk = _desk(rater)
    for item in desk.unrated(after=request.args.get("after", type=int)):
        return redirect(url_for(".show", rater=rater, item=item), 303)
    queue = list(desk.showable(desk.assigned))
    return page("pause", desk=desk, queue=queue, name=desk.ratings.name_of(rater))


@pages.post(f"{RATER}/batches")
def take_batch(rater: int) -> ResponseReturnValue:
    desk = _desk(rater)
    last = desk.assigned[-1]
    if batches := desk.open_batches():
        desk.ratings.assign_least_taken(rater, batches)
    return redirect(url_for(".resume", rater=rater, after=last), 303)


@pages.get(ITEM)
def show(rater: int, item: int) -> ResponseReturnValue:
    desk = _desk(rater, item)
    if (exhibit := desk.exhibit(item)) is None:
        return redirect(url_for(".resume", rater=rater), 303)
    batch = desk.study.items[item].batch
    fellows = list(desk.showable(desk.study.batches[batch]))
    return page(
        "item",
        name=desk.ratings.name_of(rater),
        rater=rater,
        item=item,
        previous=desk.previous(item),
        batch="First batch" if batch == CONTROL_BATCH else f"Batch {desk.batches.index(batch) + 1}",
        position=fellows.index(item) + 1,
        total=len(fellows),
        article=exhibit.article,
        headlines=[headline(each, exhibit, desk.systems) for each in desk.candidates(item)],
        scales=SCALES[desk.study.kind],
        given={name: desk.scores.get(subject) for name, subject in desk.fields(item).items()},
    )


@pages.post(ITEM)
def rate(rater: int, item: int) -> ResponseReturnValue:
    """Store the scores in the form. The page's script sends each as soon as it is chosen."""
    desk = _desk(rater, item)
    levels = {scale.name: set(map(str, scale.levels)) for scale in SCALES[desk.study.kind]}
    fields = desk.fields(item)
    for name, score in request.form.items():
        if name not in fields or score not in levels[fields[name].scale]:
            abort(400, "That is not a score of this page.")
    if desk.exhibit(item):
        desk.ratings.rate(rater, {fields[name]: int(score) for name, score in request.form.items()})
    if "stay" in request.args:
        return "", 204
    return redirect(url_for(".resume", rater=rater, after=item), 303)


@pages.get(f"{ITEM}/pictures/<int:place>")
def picture(rater: int, item: int, place: int) -> ResponseReturnValue:
    desk = _desk(rater, item)
    exhibit, candidates = _exhibit(desk, item), desk.candidates(item)
    if place >= len(candidates) or not (exhibit.cover and exhibit.video):
        abort(404)
    frame = candidates[place].frame
    try:
        opened = Image.open(exhibit.cover) if frame is None else read_frame(exhibit.video, frame)
        with opened:
            return to_framed_jpeg(opened, PICTURE_WIDTH_PX), {"Content-Type": "image/jpeg"}
    except ArticleError, OSError, ValueError:
        abort(404, "The file behind this picture is damaged.")


@pages.get(f"{ITEM}/video")
def video(rater: int, item: int) -> ResponseReturnValue:
    desk = _desk(rater, item)
    stored = _exhibit(desk, item).video
    if stored is None or desk.study.kind != "headlines":
        abort(404)
    return send_file(stored.path, "video/mp4", download_name="video.mp4")


def _desk(rater: int, item: int | None = None) -> Desk:
    ratings, archive = open_files()
    desk = Desk(venue().study, venue().systems, archive, ratings, rater)
    if not desk.batches or (item is not None and item not in desk.assigned):
        abort(404, "There is no such rater or article. Start again with your name.")
    return desk


def _exhibit(desk: Desk, item: int) -> Exhibit:
    return desk.exhibit(item) or abort(404, "The article has left the dataset.")
