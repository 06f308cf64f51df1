"""Teaches `accelerate` the installed releases of other libraries, by adding digests of their code.

    python scripts/record_known_code.py transformers torchvision

Read how each function that it prints has changed: recorded code is taken to compute what ours does.
"""

import argparse
import importlib
import json
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

from perceptops.torch import _families
from perceptops.torch._proof.known import DIGESTS_PATH, KnownCode, digest

Subjects = Iterator[tuple[KnownCode, Any]]

_HUGGING_FACE: dict[Any, str] = {
    _families.DeformableDetr: "deformable_detr grounding_dino lw_detr mm_grounding_dino omdet_turbo "
    "pp_doclayout_v2 pp_doclayout_v3 pp_doclayout_v4 rf_detr rt_detr",
    _families.Mask2Former: "mask2former oneformer",
    _families.RtDetrV2: "rt_detr_v2",
    _families.DFine: "d_fine deimv2",
}


def _transformers() -> Subjects:
    models = importlib.import_module("transformers.models")
    for family, names in _HUGGING_FACE.items():
        for name in filter(lambda name: hasattr(models, name), names.split()):
            module = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
            yield from (
                (family._known, x) for key, x in vars(module).items() if "MultiscaleDeformable" in key
            )
            if family is _families.DFine:
                yield _families.D_FINE_SAMPLING, module.multi_scale_deformable_attention_v2


def _mmcv() -> Subjects:
    module = importlib.import_module("mmcv.ops.multi_scale_deform_attn")
    yield _families.Mmcv._known, module.MultiScaleDeformableAttention


def _groundingdino() -> Subjects:
    module = importlib.import_module("groundingdino.models.GroundingDINO.ms_deform_attn")
    yield _families.GroundingDino._known, module.MultiScaleDeformableAttention


def _torchvision() -> Subjects:
    for theirs, ours in importlib.import_module("perceptops.torch._torchvision").STAGES.items():
        yield ours._known, theirs


def _ultralytics() -> Subjects:
    ours = importlib.import_module("perceptops.torch._ultralytics.predictor")
    for task in ("detect.Detection", "segment.Segmentation", "pose.Pose", "obb.OBB"):
        theirs = pkgutil.resolve_name(f"ultralytics.models.yolo.{task}Predictor")
        yield from ((known, theirs) for known in ours.STAGES.values())


_LIBRARIES: dict[str, Callable[[], Subjects]] = {
    "transformers": _transformers,
    "mmcv": _mmcv,
    "groundingdino": _groundingdino,
    "torchvision": _torchvision,
    "ultralytics": _ultralytics,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("libraries", nargs="+", choices=_LIBRARIES)
    table = json.loads(DIGESTS_PATH.read_text())
    for library in parser.parse_args().libraries:
        for known, subject in _LIBRARIES[library]():
            for name, thing in known.reach(subject).callables:
                digests = table.setdefault(known.title, {}).setdefault(name, [])
                if not (found := digest(thing)):
                    raise SystemExit(f"{known.title}: `{name}` has no source")
                if found not in digests:
                    print(f"{known.title}: {getattr(thing, '__qualname__', name)} is new")
                    digests.append(found)
    text = json.dumps(table, indent=1, sort_keys=True)
    DIGESTS_PATH.write_text(text.replace("\n   ", "").replace("\n  ]", "]") + "\n")


if __name__ == "__main__":
    main()
