"""What the dataset's features are made with: `extract` records it and `pack` follows it."""

from typing import Self

from pydantic import BaseModel

from pipeline.ledger import Ledger
from pipeline.store import Store
from shards import Feature


class Recipes(BaseModel, frozen=True):
    features: dict[str, Feature]
    arrays: dict[str, str]  # By member, the store's name for its arrays.
    transcript_model: str | None

    @classmethod
    def recall(cls, ledger: Ledger) -> Self | None:
        fields = ledger.recall("recipes")
        return cls.model_validate(fields) if fields else None

    def adopt(self, ledger: Ledger) -> None:
        """Make these the dataset's. If they give other samples, all is extracted again."""
        earlier = self.recall(ledger)
        if earlier and (earlier.arrays, earlier.transcript_model) == (
            self.arrays,
            self.transcript_model,
        ):
            return
        with ledger.transaction():
            ledger.articles.extract_all_again()
            ledger.remember("recipes", self.model_dump(mode="json"))

    def describe_features(self, store: Store) -> dict[str, Feature]:
        """The manifest's features, each with the lowest precision among its stored arrays."""
        return {
            member: feature.model_copy(update={"precision": precision})
            if (precision := store.read_lowest_precision(self.arrays[member]))
            else feature
            for member, feature in self.features.items()
        }
