"""OpenVINO, without its telemetry. Import it only through this module."""

import sys

_CONVERTER = "openvino.tools.ovc"
# Importing openvino imports its converter if it can, and that reports the import over the network.
_hidden = _CONVERTER not in sys.modules
if _hidden:
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
try:
    import openvino
    from openvino import opset13 as operations
finally:
    if _hidden:
        del sys.modules[_CONVERTER]

core = openvino.Core()
"""The only one. Each gives its thread a stack for signals and frees it later, so with two a signal can crash."""

__all__ = ["core", "openvino", "operations"]
