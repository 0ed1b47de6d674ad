"""A site's update: masked vectors, the seed of their masks for the analyst, and terms for the aggregator."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from nacl.signing import SigningKey
from numpy.typing import ArrayLike

from feltalgo.documents import BOOLEAN, HEX32, OBJECT, TEXT, Document, dumps, list_of, object_of, whole
from feltalgo.protocol import seal
from feltalgo.protocol.keys import PublicKey
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.ring import LIMBS, MAX_SITES, ONE, Exact, Vector

NAME_BYTES = 256
_NAMES_AT_A_TIME = 8
_COUNT = whole(0, seal.MAX_BODY_BYTES)


def digest(*values: Any) -> str:
    return hashlib.sha256(dumps(values)).hexdigest()


def table_tag(aggregation_key: PublicKey, table_hash: bytes) -> str:
    """Tells one aggregator, in every job, that this is the same table."""
    return digest("table", aggregation_key.hex, table_hash.hex())


@dataclass(frozen=True)
class Part:
    """One masked vector. The aggregator adds those of one label, and drops a label that a site lacks."""

    label: str
    vector: Vector
    optional: bool = False
    names: list[str] = field(default_factory=list)
    """Names cannot be added, so each is sealed to the analyst, and those of all sites are sorted."""

    def header(self) -> dict[str, Any]:
        sizes = {"wide": self.vector.n_wide, "narrow": self.vector.n_narrow}
        return {"label": self.label, "optional": self.optional, "names": sorted(self.names), **sizes}


@dataclass(frozen=True)
class Terms:
    """On what conditions a site lets its update be summed. Only the aggregator reads them."""

    agree: dict[str, str]
    """Digests that must be the same in all updates, by what they are of: the job, the columns, ..."""
    table: str
    min_sites: int = 2
    roster: Sequence[str] = ()

    @classmethod
    def read(cls, header: Document) -> "Terms":
        return cls(
            header.get("agree", object_of(HEX32)),
            header.get("table", HEX32),
            header.get("min_sites", whole(2, MAX_SITES)),
            sorted(header.get("roster", list_of(HEX32))),
        )


class Update:
    """An update being made. It draws its own seed, so no mask is ever used twice."""

    def __init__(self, analyst: PublicKey) -> None:
        self._analyst = analyst
        self._seed = Seed.generate()
        self.parts: list[Part] = []

    def add(
        self,
        label: str,
        wide: Exact,
        narrow: ArrayLike = (),
        *,
        optional: bool = False,
        names: Iterable[str] = (),
    ) -> None:
        if any(part.label == label for part in self.parts):
            raise ValueError("a label's mask is used once")
        # The leading 1 adds up to the number of sites only if every mask has come off.
        vector = Vector.encode(np.concatenate([np.array([ONE], object), wide]), narrow)
        vector.add(self._seed.mask(label, len(vector.words)))
        plain = [name.encode() for name in names]
        if any(not 0 < len(name) <= NAME_BYTES for name in plain):
            raise ValueError("a name has 1 to NAME_BYTES bytes")
        plain += [b""] * (-len(plain) % _NAMES_AT_A_TIME)
        sealed = [self._for_analyst(name.ljust(NAME_BYTES, b"\xff")) for name in plain]
        self.parts.append(Part(label, vector, optional, sealed))

    def envelope(self, context: dict[str, Any]) -> str:
        """The seed, and what the analyst needs to read the sum. The aggregator passes it on unopened."""
        text = dumps({"seed": self._seed.raw.hex(), "context": context})
        return self._for_analyst(text + b" " * (-len(text) % 256))

    def seal(
        self,
        file: BinaryIO,
        context: dict[str, Any],
        terms: Terms,
        *,
        to: PublicKey,
        signer: SigningKey | None = None,
    ) -> None:
        """Only the aggregator's key opens the result, and what it then shows is uniform noise."""
        header = {
            "scheme": "sum",
            **vars(terms),
            "envelope": self.envelope(context),
            "parts": [part.header() for part in self.parts],
        }
        body = [part.vector.words for part in self.parts]
        seal.write(file, header, body, sum(words.nbytes for words in body), to=to, signer=signer)

    def _for_analyst(self, message: bytes) -> str:
        return base64.b64encode(self._analyst.seal(message)).decode()


@dataclass(frozen=True)
class PartHeader:
    """A part as the header of an update or of a global model lists it."""

    label: str
    n_wide: int
    n_words: int
    optional: bool
    names: list[str]

    @classmethod
    def read_all(cls, header: Document, body_size: int) -> list["PartHeader"]:
        parts = []
        for part in map(header.inner, header.get("parts", list_of(OBJECT))):
            n_wide = part.get("wide", whole(1, seal.MAX_BODY_BYTES))
            n_words = LIMBS * n_wide + part.get("narrow", _COUNT)
            names = part.get("names", list_of(TEXT))
            parts.append(cls(part.get("label", HEX32), n_wide, n_words, part.get("optional", BOOLEAN), names))
        if 8 * sum(part.n_words for part in parts) != body_size or len({p.label for p in parts}) < len(parts):
            raise header.fault("is truncated or altered")
        return parts
