"""A site's update: masked vectors, the seed of their masks for the analyst, and terms for the aggregator."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from nacl.signing import SigningKey
from numpy.typing import ArrayLike, NDArray

from feltalgo.documents import dumps
from feltalgo.protocol import seal
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.public_key import PublicKey
from feltalgo.protocol.ring import ONE, Exact, Vector

NAME_BYTES = 512
_NAMES_AT_A_TIME = 8


def digest(*values: Any) -> str:
    return hashlib.sha256(dumps(values)).hexdigest()


def table_tag(aggregation_key: PublicKey, table_hash: bytes) -> str:
    """Tells one aggregator, in every job, that this is the same table."""
    return digest("table", aggregation_key.hex, table_hash.hex())


@dataclass
class Part:
    """One masked vector. The aggregator adds those of one label, and drops an optional one that a site lacks."""

    label: str
    vector: Vector
    optional: bool
    legend: str
    """What the values mean, sealed to the analyst. Sites with the same label have the same legend."""
    names: list[str]
    """Names cannot be added, so each is sealed to the analyst, and those of all sites are sorted."""

    def header(self) -> dict[str, Any]:
        sizes = {"wide": self.vector.n_wide, "narrow": self.vector.n_narrow}
        sealed = {"legend": self.legend, "names": sorted(self.names)}
        return {"label": self.label, "optional": self.optional, **sizes, **sealed}


@dataclass(frozen=True)
class Terms:
    """On what conditions a site lets its update be summed. Only the aggregator reads them."""

    agree: dict[str, str]
    """Digests that must be the same in all updates, by what they are of: the job, the columns, ..."""
    table: str
    min_sites: int = 2
    roster: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {"agree": self.agree, "table": self.table, "min_sites": self.min_sites, "roster": self.roster}


@dataclass(frozen=True)
class Scheme:
    """How the aggregator combines updates. Any scheme but "sum" has a header and a body before the parts."""

    name: str
    header: dict[str, Any] = field(default_factory=dict)
    body: Iterable[NDArray[Any]] = ()
    body_size: int = 0


class Update:
    """An update being made. It draws its own seed, so no mask is ever used twice.

    `salt` goes into each label. Where the aggregator does not know it, a label tells it nothing.
    """

    def __init__(self, analyst: PublicKey, salt: str) -> None:
        self._analyst = analyst
        self._salt = salt
        self._seed = Seed.generate()
        self.parts: dict[str, Part] = {}

    def add(
        self,
        legend: dict[str, Any],
        wide: Exact,
        narrow: ArrayLike = (),
        *,
        optional: bool = False,
        names: Iterable[str] = (),
    ) -> None:
        label = digest("part", self._salt, legend)
        plain = [name.encode() for name in names]
        if label in self.parts or not all(0 < len(name) <= NAME_BYTES for name in plain):
            raise ValueError("a legend is used once, and a name has 1 to NAME_BYTES bytes")
        # The leading 1 adds up to the number of sites only if every mask has come off.
        vector = Vector.encode(np.concatenate([np.array([ONE], object), wide]), narrow)
        vector.add(self._seed.mask(label, len(vector.words)))
        plain += [b""] * (-len(plain) % _NAMES_AT_A_TIME)
        sealed = [self._for_analyst(name.ljust(NAME_BYTES, b"\xff")) for name in plain]
        self.parts[label] = Part(label, vector, optional, self._document_for_analyst(legend), sealed)

    def envelope(self, context: dict[str, Any]) -> str:
        """The seed, and what the analyst needs to read the sum. The aggregator passes it on unopened."""
        return self._document_for_analyst({"seed": self._seed.raw.hex(), "context": context})

    def seal(
        self,
        file: BinaryIO,
        context: dict[str, Any],
        terms: Terms,
        *,
        to: PublicKey,
        signer: SigningKey | None = None,
        scheme: Scheme | None = None,
    ) -> None:
        """Only the aggregator's key opens the result, and the parts that it then shows are uniform noise."""
        scheme = scheme or Scheme("sum")
        parts = self.parts.values()
        header = {
            "scheme": scheme.name,
            **scheme.header,
            **terms.to_json(),
            "envelope": self.envelope(context),
            "parts": [part.header() for part in parts],
        }
        vectors = [part.vector.words for part in parts]
        size = scheme.body_size + sum(words.nbytes for words in vectors)
        seal.write(file, header, chain(scheme.body, vectors), size, to=to, signer=signer)

    def _document_for_analyst(self, values: dict[str, Any]) -> str:
        text = dumps(values)
        return self._for_analyst(text + b" " * (-len(text) % 128))

    def _for_analyst(self, message: bytes) -> str:
        return base64.b64encode(self._analyst.seal(message)).decode()
