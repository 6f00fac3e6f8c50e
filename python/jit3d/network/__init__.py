"""Whole networks. `jit3d.export`, `jit3d.load` and `jit3d.import_onnx` live here; docs/networks.md is the guide.

Export runs the model (`_recording`) on its examples and on variations of them (`_survey`), lays the records over each
other (`_merging`), and turns the calls that a result depends on into nodes (`_lowering`, `_aten_*`, `_declared`).
"""


class ExportError(ValueError):
    """No network file would compute what this model does."""
