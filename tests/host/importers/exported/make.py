"""Export the tiny, randomly weighted models in this folder with the real frameworks.

pip install torch onnxscript tensorflow-cpu tf2onnx
python tests/host/exported/make.py
"""

from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
import torch
from keras import layers
from torch import nn

HERE = Path(__file__).parent
SAMPLES = np.random.default_rng(0).uniform(-2, 2, (200, 6)).astype("float32")


class Residual(nn.Linear):
    def forward(self, x):
        return x + super().forward(x).relu()


class Handwritten(nn.Linear):
    def forward(self, x):
        x = (x.view(x.size(0), -1) - torch.arange(6.0)) / 3
        return (10 - 2 * super().forward(x)).squeeze(-1)


def strip_paths(path):
    """Drop the stack traces that exporters leave in a model."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    path.write_bytes(model.SerializeToString())


def export_torch(name, shape, *steps):
    model = nn.Sequential(*steps)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(-1, 1)
    for step in steps:
        if isinstance(step, nn.BatchNorm1d):
            step.running_var.uniform_(0.5, 2)
    example = (torch.zeros(2, *shape),)
    batch = {"dynamo": {"dynamic_shapes": ({0: "batch"},)}, "script": {"dynamic_axes": {"x": [0]}}}
    for exporter, options in batch.items():
        path = HERE / f"torch_{exporter}_{name}.onnx"
        dynamo = exporter == "dynamo"
        torch.onnx.export(model.eval(), example, path, input_names=["x"], dynamo=dynamo, **options)
        strip_paths(path)
        data = path.with_suffix(".onnx.data")
        if data.exists() and not data.stat().st_size:
            data.unlink()


def keras_model(shape, *steps):
    model = keras.Sequential([keras.Input(shape), *steps])
    for weight in model.weights:
        if weight.name not in ("kernel", "count", "mean", "variance"):
            low = 0.5 if weight.name == "moving_variance" else -1
            weight.assign(np.random.uniform(low, 1, weight.shape))
    model(np.zeros((1, *shape)))
    return model


def export_keras(name, model):
    path = HERE / f"keras_{name}.onnx"
    model.export(path, format="onnx")
    strip_paths(path)
    export_tflite(f"{name}_float", model)


def export_tflite(name, model, **settings):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    vars(converter).update(settings)
    (HERE / f"{name}.tflite").write_bytes(converter.convert())


def export_int8(name, model, ends=tf.int8, **settings):
    export_tflite(
        name,
        model,
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=lambda: ([x.reshape(1, *model.input_shape[1:])] for x in SAMPLES),
        inference_input_type=ends,
        inference_output_type=ends,
        **settings,
    )


def torch_models():
    torch.manual_seed(0)
    export_torch(
        "logits",
        (2, 3),
        *(nn.Flatten(), nn.Linear(6, 48), nn.BatchNorm1d(48), nn.ReLU(), nn.Dropout()),
        *(nn.Linear(48, 5), nn.Tanh(), nn.BatchNorm1d(5), nn.Linear(5, 3, bias=False)),
    )
    export_torch(
        "leaky",
        (6,),
        *(nn.BatchNorm1d(6), nn.Linear(6, 5), nn.LeakyReLU(), nn.Linear(5, 5), nn.PReLU(5)),
        *(nn.Linear(5, 4), nn.ReLU6(), nn.Linear(4, 3), nn.Softmax(1)),
    )
    export_torch("handwritten", (2, 3), Handwritten(6, 1))
    export_torch("residual", (6,), Residual(6, 6))


def keras_models():
    keras.utils.set_random_seed(0)
    classifier = keras_model(
        (2, 3),
        *(layers.Rescaling(0.5, 0.25), layers.Flatten(), layers.Dense(8, "relu")),
        *(layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(3, "softmax")),
    )
    export_keras("classifier", classifier)
    export_int8("classifier_uint8", classifier, ends=tf.uint8)

    normalise = layers.Normalization(mean=np.arange(6) / 4, variance=np.arange(1, 7))
    leaky = keras_model(
        (6,),
        *(normalise, layers.Dense(5), layers.LeakyReLU(), layers.Dense(5, "relu6")),
        *(layers.Dense(4), layers.PReLU(), layers.Dense(4, "tanh"), layers.Dense(2)),
    )
    export_keras("leaky", leaky)

    sigmoid = keras_model((6,), layers.Dense(8, "sigmoid"), layers.Dense(1, "sigmoid"))
    export_keras("sigmoid", sigmoid)
    export_int8("sigmoid_int8", sigmoid, _experimental_disable_per_channel=True)

    # The converter leaves layers of under 1,024 weights out of hybrid quantisation.
    uneven = keras_model((6,), layers.Dense(176, "relu"), layers.Dense(2))
    kernel, bias = uneven.layers[0].get_weights()
    uneven.layers[0].set_weights([kernel * np.geomspace(0.1, 10, 176), bias])
    smaller = [tf.lite.Optimize.DEFAULT]
    export_int8("uneven_per_channel", uneven, ends=tf.float32)
    export_tflite("uneven_hybrid", uneven, optimizations=smaller)
    half = tf.lite.TargetSpec(supported_types=[tf.float16])
    export_tflite("classifier_float16", classifier, optimizations=smaller, target_spec=half)

    x = keras.Input((6,))
    export_tflite("residual", keras.Model(x, x + layers.Dense(6, "relu")(x)))


if __name__ == "__main__":
    torch_models()
    keras_models()
