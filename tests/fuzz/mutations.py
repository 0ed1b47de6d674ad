"""Changes to valid bytes and valid JSON, drawn from a seeded generator."""

import copy
import json

NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    7,
    255,
    1000,
    1001,
    10**5,
    2**16 + 1,
    2**30,
    2**31,
    2**53,
    2**64,
    -(2**63),
    10**400,
]
NUMBERS += [0.5, -0.0, 1.0, 1e-320, 1e-30, 1e30, 9e299, -9e299, 1e308, float("inf"), float("nan")]
TEXTS = ["", " ", "x", "a\nb", "\0", "\ud800", "é", "\u202e", "0" * 64, "f" * 64, "x" * 5000, "-1", "1e999"]
TEXTS += [
    "2024-02-30",
    "0001-01-01",
    "9999-12-31",
    "../..",
    "__class__",
    "AAAA",
    "=",
    "utf-16",
    "idna",
    "hex",
]
SCRAPS = [
    b"\0",
    b"\xff" * 4,
    b"\xff\xff\xff\x07",
    b"\xef\xbb\xbf",
    b"\n",
    b'"',
    b"\\",
    b"[" * 2000,
    b"9" * 5000,
]
SCRAPS += [b'{"a":' * 30, b"null", b"NaN", b"v2", b"feltalgo/", b"ustar", b"\x1f\x8b", b"PAR1\x15", b"PK\3\4"]


def changed_bytes(random, raw):
    raw = bytearray(raw)
    for _ in range(random.choice([1, 1, 2, 8])):
        # Half of the changes go to the start, where the framing is.
        at = random.randint(0, min(len(raw), random.choice([40, len(raw)])))
        size, scrap = random.choice([1, 1, 4, 64]), random.choice(SCRAPS)
        start, end, new = random.choice(
            [
                (at, at + 1, bytes(byte ^ 1 << random.randrange(8) for byte in raw[at : at + 1])),
                (at, at + size, random.randbytes(size)),
                (at, at + len(scrap), scrap),
                (at, at, scrap),
                (at, at, raw[at : at + size]),
                (at, at + size, b""),
                (at, len(raw), b""),
                (len(raw), len(raw), scrap),
            ]
        )
        raw[start:end] = new
    return bytes(raw)


class Changer:
    """Changes JSON. It borrows keys and values from all the valid documents, so that changes get past the door."""

    def __init__(self, documents):
        found = [(key, parent[key]) for document in documents for parent, key in _places(document)]
        self._pairs = [(key, value) for key, value in found if isinstance(key, str)]

    def values(self, random, document):
        root = [copy.deepcopy(document)]
        for _ in range(random.choice([1, 1, 1, 2, 4])):
            parent, key = random.choice(list(_places(root)))
            move = random.random()
            if move < 0.15 and parent is not root:
                del parent[key]
            elif move < 0.3 and isinstance(parent, dict):
                parent.update([copy.deepcopy(random.choice(self._pairs))])
            elif move < 0.3 and parent is not root:
                parent += copy.deepcopy([parent[key]]) * random.choice([1, 1, 20])
            else:
                parent[key] = copy.deepcopy(self._instead(random, key, parent[key]))
        return root[0]

    def text(self, random, document):
        if random.random() < 0.15:
            return changed_bytes(random, json.dumps(document).encode())
        return json.dumps(self.values(random, document)).encode()

    def _instead(self, random, key, old):
        move = random.random()
        if move < 0.25 and (alike := [value for name, value in self._pairs if name == key]):
            return random.choice(alike)
        if move < 0.7 and isinstance(old, int | float):
            return random.choice([not old, old + 1, old - 1, -old, *random.sample(NUMBERS, 4)])
        if move < 0.6 and isinstance(old, str):
            return random.choice([old.upper(), old[:-1], old + old, *random.sample(TEXTS, 3)])
        odd = [None, True, False, [], {}, [old], {"a": old}, random.choice(NUMBERS), random.choice(TEXTS)]
        return random.choice([*odd, random.choice(self._pairs)[1]])


def _places(value):
    """Each container and key. A long array of numbers would crowd out the rest, so only its start counts."""
    keys = (
        list(value) if isinstance(value, dict) else range(len(value))[:6] if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from _places(value[key])
