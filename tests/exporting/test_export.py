import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import onnx
import pytest
import torch

import roaddet
from roaddet.core import cache, extras
from roaddet.core.framing import row_profile
from roaddet.data.synthetic.scene import draw_scene
from roaddet.exporting import quantisation, writing
from roaddet.formats import combination
from roaddet.formats.images import read_image
from roaddet.inference.predictor import detector_input
from roaddet.inference.runtimes import choice as runtime_choice
from roaddet.inference.runtimes import conversion
from roaddet.inference.runtimes.onnx_runtime import open_session
from roaddet.inference.runtimes.openvino_runtime import save_as_openvino
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.factory import build_detector
from roaddet.models.weights import save_weights
from roaddet.tasks.detection.parity import DetectionParity
from tests.helpers import ROOT, metadata, read_lines, write

CLASSES = ("D00", 'ひび <&"', "D20")


def lively_weights(path, architecture, image_size=(128, 256)):
    """Random weights whose scores and boxes depend on the image."""
    torch.manual_seed(0)
    model = build_detector(metadata(architecture, image_size, CLASSES, thresholds={"D00": 0.3}))
    logits, offsets = (
        model.network.get_submodule(name)
        for name in model.network.logit_layers[:1] + model.network.offset_layers[:1]
    )
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            # As first drawn, a deep network is chaotic: rounding alone would change its answers.
            norm.weight.fill_(0.3)
            norm.bias.fill_(0.3)
            norm.momentum = 1.0
        scenes = [draw_scene(np.random.default_rng(seed))[0] for seed in range(3)]
        inputs = [detector_input(image, model.metadata) for image in (*scenes, 0 * scenes[0])]
        outputs = model(torch.from_numpy(np.stack(inputs)))
        for layer, output, spread in zip((logits, offsets), outputs, (0.5, 0.2), strict=True):
            layer.weight *= spread / output.std()
    save_weights(path, model)
    return path


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return lively_weights(tmp_path_factory.mktemp("weights") / "best.pt", "roadnet_n")


@pytest.fixture(scope="module")
def exports(weights):
    return {
        form: roaddet.export(weights=weights, format=form, out=weights.parent)
        for form in ("onnx", "openvino")
    }


@pytest.fixture(scope="module")
def images(scenes):
    return sorted((scenes / "train/images").iterdir())


def assert_same(actual, expected, count=10):
    assert actual.names[:count] == expected.names[:count]
    np.testing.assert_allclose(actual.scores[:count], expected.scores[:count], atol=1e-3)
    np.testing.assert_allclose(actual.boxes[:count], expected.boxes[:count], atol=0.25)


@pytest.mark.parametrize("form", ["onnx", "openvino"])
def test_an_export_describes_itself_and_matches_torch_after_a_blank_image(weights, exports, images, form):
    source, exported = roaddet.load(weights, runtime="torch"), roaddet.load(exports[form].weights)
    assert (exported.classes, exported.runtimes[0].name) == (CLASSES, form)
    assert exported.thresholds() == dict(zip(CLASSES, (0.3, 0.5, 0.5), strict=True))
    assert len(exported.predict(np.zeros((50, 70, 3), np.uint8), 0.001)) > 0
    for actual, image in zip(exported.predict_many(images[:5], 0.001), images, strict=False):
        assert_same(actual, source.predict(image, 0.001))


@pytest.mark.parametrize("count", [1, 3])
def test_both_files_take_any_batch_size_in_their_own_library(weights, exports, images, count):
    import onnxruntime
    import openvino

    source = TorchRuntime.load(weights, "cpu")
    batch = np.stack([detector_input(image, source.metadata) for image in images[:count]])
    compiled = openvino.Core().compile_model(
        exports["openvino"].weights, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    session = onnxruntime.InferenceSession(exports["onnx"].weights)
    for scores in (session.run(["scores"], {"images": batch})[0], compiled(batch)["scores"]):
        np.testing.assert_allclose(scores, source(batch)[1], atol=1e-4)


def test_exports_predict_without_torch_and_without_telemetry(exports, images, tmp_path):
    program = (
        "import os, sys; sys.modules['torch'] = None; import roaddet; roaddet.predict(*sys.argv[1:]);"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    )
    keys = f"weights=[{exports['onnx'].weights},{exports['openvino'].weights}]", f"source={images[0].parent}"
    command = [sys.executable, "-c", program, *keys, "out=out", "threshold=0.001", "tile=128"]
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.endswith("1 1\n"), result.stderr
    assert [len(line["boxes"]) for line in read_lines(tmp_path / "out/detections.jsonl")] == [100] * 12


def test_ctrl_c_is_caught_after_openvino_models_are_freed(exports, images):
    program = """
import gc, signal, sys, roaddet
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
models = [roaddet.load(sys.argv[1]) for _ in range(2)]
[model.predict(sys.argv[2]) for model in models]
while models:
    del models[0]
    gc.collect()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("caught")
"""
    command = [sys.executable, "-c", program, exports["openvino"].weights, images[0]]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "caught\n")


@pytest.mark.parametrize("rows", [None, (0.4, 0.8), (0.3, 0.95)])
def test_the_client_in_the_docs_finds_what_predict_does(weights, images, rows):
    client = re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    assert len([line for line in client.splitlines() if line]) <= 20
    contents, profile = torch.load(weights), row_profile(read_image(images[0])).tolist()
    contents["metadata"]["viewpoints"] = [{"profile": profile, "road_rows": rows}] if rows else []
    torch.save(contents, "best.pt")
    source = roaddet.load("best.pt", runtime="torch")
    cut = source.predict(images[0], 0.001).scores[3:5].mean().item()
    contents["metadata"]["thresholds"] = dict.fromkeys(CLASSES, cut)
    torch.save(contents, "best.pt")
    roaddet.export(weights="best.pt", out=".")
    shutil.copy(images[0], "road.jpg")
    printed = []
    exec(client, {"print": lambda *values: printed.append(values)})
    expected = source.predict(images[0], cut)
    assert [name for name, *_ in printed] == expected.names
    np.testing.assert_allclose([box for *_, box in printed], expected.boxes, atol=0.25)


@pytest.fixture(scope="module")
def int8_exports(weights, images):
    keys = {"weights": weights, "int8": True, "source": images[0].parent, "out": weights.parent / "int8"}
    return {form: roaddet.export(format=form, **keys) for form in ("onnx", "openvino")}


@pytest.mark.parametrize("form", ["onnx", "openvino"])
def test_int8_is_smaller_and_close(weights, exports, int8_exports, images, form):
    result = int8_exports[form]
    assert result.check["megabytes"] < exports[form].check["megabytes"] / 2
    expected, actual = (
        roaddet.load(file).predict(images[1], 0.001).scores[:20] for file in (weights, result.weights)
    )
    assert 0 < abs(actual / expected - 1).max() < 0.15
    if form == "onnx":
        onnx.checker.check_model(graph := onnx.load(result.weights), full_check=True)
        assert {each.domain for each in (*graph.graph.node, *graph.opset_import)} == {""}
        assert set(result.check["phones"]) == {"NNAPI", "CoreML NeuralNetwork", "CoreML MLProgram"}


def test_two_int8_products_always_fit_16_bits(int8_exports):
    import openvino

    graph, model = (
        onnx.load(int8_exports["onnx"].weights),
        openvino.Core().read_model(int8_exports["openvino"].weights),
    )
    tensors = {
        "onnx": map(onnx.numpy_helper.to_array, graph.graph.initializer),
        "openvino": (node.data for node in model.get_ops() if node.get_type_name() == "Constant"),
    }
    for form, constants in tensors.items():
        kernels = [each.astype(int) for each in constants if each.dtype == np.int8 and each[0].size > 1]
        assert len(kernels) == int8_exports[form].check["int8"]["int8_convolutions"] > 20
        assert 2 * 255 * max(abs(kernel).max() for kernel in kernels) < 2**15


@pytest.fixture(scope="module")
def exports_of_8_bits(weights, images):
    """model.onnx and model.xml with weights up to 127, as earlier releases wrote them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantisation, "MAX_WEIGHT_LEVEL", 127)
        file = roaddet.export(weights=weights, int8=True, source=images[:8], out=weights.parent / "8").weights
    save_as_openvino(file.read_bytes(), file.with_suffix(".xml"))
    return [file, file.with_suffix(".xml")]


def test_int8_of_7_and_8_bits_is_right_in_openvino_without_vnni(
    weights, int8_exports, exports_of_8_bits, images
):
    program = """
import json, sys, roaddet
models = [roaddet.load(file, runtime="openvino") for file in sys.argv[2:]]
print(json.dumps([model.predict(sys.argv[1], 0.001).scores[:20].tolist() for model in models]))
"""
    files = [result.weights for result in int8_exports.values()] + exports_of_8_bits
    command = [sys.executable, "-c", program, images[1], *files]
    output = subprocess.check_output(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, text=True)
    *notes, scores = output.splitlines()
    expected = roaddet.load(weights, runtime="torch").predict(images[1], 0.001).scores[:20]
    np.testing.assert_allclose(json.loads(scores), [expected] * 4, rtol=0.1)
    assert [note.partition(" runs in float")[0] for note in notes] == list(map(str, exports_of_8_bits))


def test_int8_of_8_bits_is_right_in_onnx_runtime(weights, exports_of_8_bits, images):
    source, exported = roaddet.load(weights, runtime="torch"), roaddet.load(exports_of_8_bits[0])
    expected, actual = (model.predict(images[1], 0.001).scores[:20] for model in (source, exported))
    np.testing.assert_allclose(actual, expected, rtol=0.15)
    options = open_session(exports_of_8_bits[0].read_bytes()).get_session_options()
    assert options.get_session_config_entry("session.x64quantprecision") == "1"  # acts only without VNNI


class Candidates:
    """A detector that finds the same boxes of one class in every image."""

    metadata = metadata()

    def __init__(self, lefts, scores):
        self.outputs = [[left, 0.0, left + 40.0, 40.0] for left in lefts], scores, [0] * len(scores)

    def __call__(self, images):
        return tuple(np.array([output] * len(images)) for output in self.outputs)


def test_drift_is_the_share_of_confidence_that_changed():
    # NMS removes the second box for the first, and keeps the third, which the second overlaps and beats.
    source, blank = Candidates([0, 12, 16], [0.9, 0.8, 0.3]), [np.zeros((128, 128, 3), np.uint8)]
    assert DetectionParity().int8_drift(source, source, blank) == 0
    weaker = Candidates([0, 12, 16], [0.85, 0.8, 0.3])
    assert DetectionParity().int8_drift(source, weaker, blank) == pytest.approx(2 * 0.05 / (1 + 1.2 + 1.15))
    moved = Candidates([80], [0.5])
    assert DetectionParity().int8_drift(Candidates([0], [0.5]), moved, blank) == pytest.approx(1 / (1 + 1))


def test_drift_needs_a_notable_box_and_export_warns_without_one(weights, images, capsys):
    blank = [np.zeros((128, 128, 3), np.uint8)]
    assert [DetectionParity().can_show_drift(Candidates([0], [score]), blank) for score in (0.1, 0.3)] == [
        False,
        True,
    ]
    roaddet.export(weights=weights, int8=True, source=images[:4])
    assert "the drift proves nothing" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("on_calibration", "advice"),
    [(0.04, "give source= more images"), (0.2, "more will not help. Use int8=false")],
)
def test_too_much_drift_fails_with_advice_that_fits_its_cause(
    weights, images, monkeypatch, on_calibration, advice
):
    held_out = detector_input(images[0], roaddet.load(weights, runtime="torch").runtimes[0].metadata)
    monkeypatch.setattr(
        DetectionParity,
        "int8_drift",
        lambda *arguments: 0.2 if (arguments[-1][0] == held_out).all() else on_calibration,
    )
    with pytest.raises(roaddet.UserError, match=f"drift by 20.0%.*{advice}"):
        roaddet.export(weights=weights, int8=True, source=images[:4], out="out")
    assert not os.listdir()  # noqa: PTH208


def test_the_least_drift_is_kept_where_no_attempt_is_good(weights, images, monkeypatch):
    drifts, sizes = iter([0.09, 0.04, 0.06, 0.07, 0.08]), []

    def drift(parity, source, converted, inputs):
        sizes.append(len(converted._graph))
        return next(drifts)

    monkeypatch.setattr(DetectionParity, "int8_drift", drift)
    result = roaddet.export(weights=weights, int8=True, source=images[:4])
    assert result.check["int8"]["drift"] == 0.04
    assert result.weights.stat().st_size == sizes[1] != sizes[-1]


@pytest.mark.parametrize(("layer", "change"), [("logits", 0.5), ("offsets", 0.05)])
def test_an_export_that_differs_from_its_source_fails_and_leaves_nothing(weights, monkeypatch, layer, change):
    def faulty(model, to_onnx=conversion.to_onnx):
        graph = to_onnx(model)
        (bias,) = (tensor for tensor in graph.graph.initializer if tensor.name.endswith(f"{layer}.bias"))
        bias.raw_data = (onnx.numpy_helper.to_array(bias) + change).tobytes()
        return graph

    monkeypatch.setattr(writing, "to_onnx", faulty)
    with pytest.raises(roaddet.UserError, match="differs from its source"):
        roaddet.export(weights=weights, out="out")
    assert not os.listdir()  # noqa: PTH208


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"int8": True}, "needs source="),
        ({"format": "tflite"}, "format=tflite"),
        ({"source": "no"}, "not exist"),
    ],
)
def test_mistakes(weights, keys, message):
    with pytest.raises(roaddet.UserError, match=message):
        roaddet.export(weights=weights, **keys)


def test_foreign_damaged_and_newer_files_are_named(exports, tmp_path):
    graph, xml = onnx.load(exports["onnx"].weights), exports["openvino"].weights
    newer = json.dumps(json.loads(graph.metadata_props[0].value) | {"format_version": 99})
    cases = {"does not name its classes": {}, "format version 99": {"roaddet": newer}}
    for message, properties in cases.items():
        onnx.helper.set_model_props(graph, properties)
        for runtime in ("onnx", "openvino"):
            with pytest.raises(roaddet.UserError, match=message):
                roaddet.load(write(tmp_path / "a.onnx", graph.SerializeToString()), runtime=runtime)
    with pytest.raises(roaddet.UserError, match=r"a\.onnx is damaged"):
        roaddet.load(write(tmp_path / "a.onnx", graph.SerializeToString()[:9999]))
    with pytest.raises(roaddet.UserError, match=r"Cannot read .*model\.bin"):
        roaddet.load(shutil.copy(xml, tmp_path))
    write(tmp_path / "model.bin", xml.with_suffix(".bin").read_bytes()[:9999])
    with pytest.raises(roaddet.UserError, match=r"model\.bin is not its own"):
        roaddet.load(tmp_path / "model.xml")


def test_auto_chooses_by_the_size_of_the_job_whatever_the_cache_holds(weights, images, tmp_path, monkeypatch):
    def predict(count):
        result = roaddet.predict(weights=weights, source=images[:count], threshold=0.001, device="cpu")
        runtimes = json.loads((result.out / "predict.json").read_text())["runtimes"]
        return runtimes, read_lines(result.detections_file)

    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(runtime_choice, "_PIXELS_TO_REPAY", 3 * 128 * 256)
    short, long = predict(2), predict(3)
    assert (short[0], long[0]) == (["torch"], ["openvino"])
    assert len(list(tmp_path.glob("cache/graphs/*.onnx"))) == 1
    assert (predict(2), predict(3)) == (short, long)


def test_load_converts_at_once_and_reuses_that_for_the_same_weights(weights, images, tmp_path, monkeypatch):
    def library():
        return roaddet.load("a.pt", "cpu").runtimes[0].name

    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")
    predictor = roaddet.load(shutil.copy(weights, "a.pt"), "cpu")
    assert predictor.runtimes[0].name == "openvino"
    expected = roaddet.load(weights, runtime="torch").predict(images[0], 0.001)
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(lambda image: predictor.predict(image, 0.001), [images[0]] * 8):
            assert_same(actual, expected)

    with monkeypatch.context() as patch:  # so that only a cached conversion can run
        patch.setattr(conversion, "to_onnx", mock.Mock(side_effect=roaddet.UserError("no conversion")))
        assert library() == "openvino"
        torch.save(torch.load(weights) | {"changed": True}, "a.pt")
        assert library() == "torch"
        shutil.copy(weights, "a.pt")
        write(next(tmp_path.glob("cache/graphs/*.onnx")), "damaged")
        assert library() == "torch"

    monkeypatch.setattr(extras, "is_installed", lambda *modules: "openvino" not in modules)
    assert library() == "onnx"
    with pytest.raises(roaddet.UserError, match=r'needs openvino.*pip install ".\[export\]"'):
        roaddet.load("a.pt", runtime="openvino")


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture",
    ["d0", "d6", "roadnet_s", "roadnet_l", "ssd_mobilenet", "retinanet_resnet50", "retinanet_vgg19"],
)
def test_every_family_exports(architecture, images, tmp_path):
    weights = lively_weights(tmp_path / "best.pt", architecture, (128, 128))
    expected = roaddet.load(weights, runtime="torch").predict(images[0], 0.001).scores[:5]
    for form in ("onnx", "openvino"):
        result = roaddet.export(weights=weights, format=form, int8=form == "openvino", source=images[:8])
        actual = roaddet.load(result.weights).predict(images[0], 0.001).scores[:5]
        np.testing.assert_allclose(actual, expected, rtol=1e-3 if form == "onnx" else 0.2)


def test_a_combination_notices_changed_tensors_beside_an_openvino_file(exports, tmp_path):
    xml = shutil.copy(exports["openvino"].weights, tmp_path)
    write(tmp_path / "model.bin", "fitted")
    combination.write(tmp_path / "c.json", tmp_path, [tmp_path / xml], False, False, {})
    write(tmp_path / "model.bin", "changed")
    with pytest.raises(roaddet.UserError, match="has changed since"):
        roaddet.load("c.json")
