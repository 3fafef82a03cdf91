"""Every kind of fabric, small enough for NetworkX to check exhaustively."""

from myriad_hwsim import load_catalog


def _small(name, extends, tray, domain, **fabric):
    sizes = {"chips_per_tray": tray, "chips_per_domain": domain, "chips_per_cabinet": domain}
    return {"name": name, "extends": extends, **sizes, "fabric": fabric}


_DOCUMENTS = [
    _small("switch", "helios", 2, 8),
    _small("reducing-switch", "dgx-h100", 8, 8),
    _small("two-level-switch", "cloudmatrix-384", 2, 8, switches=2, switch_trays=2),
    _small("full-mesh", "mi300x", 8, 8),
    _small("twin-mesh", "x-man-5", 8, 8),
    _small("ub-mesh", "atlas-950", 2, 12, shape=[2, 3, 2]),
    _small("ub-mesh-pods", "atlas-950", 2, 16, shape=[2, 2, 2]),
    _small("torus-2d", "tpu-v6e", 4, 16, cube=[4, 4], small_slices=[1, 4, 8]),
    _small("torus-3d", "tpu-v7", 4, 128),
    _small("ring", "helios-ring", 2, 10),
    _small("wafer", "cerebras-cs3", 1, 1),
]
_CATALOG = load_catalog(_DOCUMENTS)

SMALL_SYSTEMS = {document["name"]: _CATALOG[document["name"]] for document in _DOCUMENTS}
