"""What these tests need beside Python packages, and whether it is there."""

import shutil
from importlib.util import find_spec
from pathlib import Path

MODULES = Path(__file__).parent / "node_modules"
ESCROW = MODULES / "@oceanprotocol/contracts/artifacts/contracts/escrow/Escrow.sol/Escrow.json"


def anvil():
    return next(MODULES.glob("@foundry-rs/anvil-*/bin/anvil"), None) or shutil.which("anvil")


def missing():
    if not find_spec("ocean_lib"):
        return "the Ocean tests need feltalgo[ocean], on Python 3.11"
    if not anvil() or not ESCROW.exists():
        return (
            "the Ocean tests need anvil and Ocean's contracts: npm ci --ignore-scripts --prefix tests/ocean"
        )
    return None
