"""The translation of each ONNX operator."""

from host_tools.importers.onnx_nodes import arithmetic, classical, layers, moves, quantised

TRANSLATIONS = {
    **moves.TRANSLATIONS,
    **arithmetic.TRANSLATIONS,
    **layers.TRANSLATIONS,
    **classical.TRANSLATIONS,
    **quantised.TRANSLATIONS,
}
