"""Write the files of a release with that release's own code, and record what it made of them.

    git archive COMMIT --prefix=COMMIT/ | tar -x
    python tests/released/write_files.py COMMIT SCRATCH

This adds tests/released/COMMIT.tar.xz and its index COMMIT.txt, which the tests find by themselves.
Never write a committed archive anew. A part that is finished in SCRATCH is not written again.
All pictures are synthetic.

Trained values do not compress, so each network's tensors are overwritten with patterns. Everything else in
a file is the release's. Only `open_model` and `write_new_model` reach below the public interface, so they are
what a later release may have to adapt.
"""

import csv
import json
import math
import os
import shutil
import signal
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import yaml
from patterns import parameter, pattern
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from torch.optim.optimizer import register_optimizer_step_post_hook

HERE = Path(__file__).resolve().parent
PICTURE = "picture.png"
CLASSES = ("D00", "D40")
COMMON = "model.pretrained=none trainer.device=cpu"
BOXES = f"{COMMON} data.train=boxes/train data.val=boxes/val model.image_size=128"
PATCHES = f"{COMMON} data.train=patches/train data.val=patches/val model.image_size=32"
LOOP = "trainer.epochs=2 trainer.batch_size=4 trainer.workers=0 trainer.precision=fp32"
RUNS = {
    "d0": f"model=d0 {BOXES} {LOOP}",
    "roadnet_n": f"model=roadnet_n {BOXES} {LOOP}",
    "cnn": f"model=cnn {PATCHES} {LOOP}",
}
STEPS_BEFORE_STOP = 3  # of four: in the middle of the second epoch
STACK = f"model=stack {PATCHES} model.members=[cnn] model.trees=10"
VOTE = f"model=vote {PATCHES} model.members=[finished/cnn/best.pt,weights/segmented.pt]"
FITTED = {
    "lbp_cascade": f"model=lbp_cascade {BOXES} model.stages=2",
    "stack_forest": f"{STACK} model.learner=forest",
    "stack_boosting": f"{STACK} model.learner=boosting",
    "vote_majority": f"{VOTE} model.combine=majority",
    "vote_stacker": f"{VOTE} model.combine=stacker data.val=patches/scenes",
}


def draw_scene(random, textures):
    """Return coarse grey blocks with a patch of each class's texture, and the patches' boxes."""
    pixels = random.randint(2, 8, (16, 16, 3)).repeat(8, 0).repeat(8, 1) * 24
    boxes = []
    for half, label in enumerate(textures):
        left, top = 64 * half + random.randint(4, 12), random.randint(4, 70)
        rows, columns = np.mgrid[:48, :48]
        stripes = (columns // 2, rows // 2 + columns // 2)[label] % 2
        pixels[top : top + 48, left : left + 48] = 255 * stripes[..., None]
        boxes.append((label, left, top, left + 48, top + 48))
    return Image.fromarray(pixels.astype(np.uint8)), boxes


def write_data():
    random = np.random.RandomState(0)
    draw_scene(random, (0, 1))[0].resize((160, 144), Image.Resampling.NEAREST).save(PICTURE)
    for split, count in {"train": 8, "val": 4}.items():
        folder = made(f"boxes/{split}")
        for number in range(count):
            image, boxes = draw_scene(random, random.permutation(2))
            image.save(folder / f"{split}{number}.png")
            objects = "".join(
                f"<object><name>{CLASSES[label]}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
                f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
                for label, left, top, right, bottom in boxes
            )
            size = "<size><width>128</width><height>128</height></size>"
            (folder / f"{split}{number}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
            label, left, top, right, bottom = next(box for box in boxes if box[0] == number % 2)
            patch = image.crop((left - 4, top - 4, right + 4, bottom + 4))
            patch.save(made(f"patches/{split}/{CLASSES[label]}") / f"{number}.png")
            # A vote's stacker needs five unlike validation pictures of each class.
            small = image.resize((32, 32), Image.Resampling.NEAREST)
            small.save(made(f"patches/scenes/{CLASSES[label]}") / f"{split}{number}.png")


def made(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def open_model(path):
    from roaddet.models import weights

    return (getattr(weights, "load_model", None) or weights.load_detector)(Path(path))


def write_new_model(path, name, network=None, segmentation=()):
    """Save a patterned model, and return the scale of each tensor. `network` makes it a classifier.

    It imports from the checkout that is being frozen, by the names that 89d914a and 8d61877 had.
    """
    from roaddet.core.metadata import ModelMetadata
    from roaddet.models import factory
    from roaddet.models.weights import save_weights

    if network:
        from roaddet.models.classifier import describe_classifier

        side = 32 if name == "cnn" else 96
        model = factory.build_model(describe_classifier(network, CLASSES, (side, side), segmentation))
    else:
        anchors = None if name.startswith("roadnet") else {"ratios": [(0.7, 1.4), (1.5, 0.6)], "scale": 3}
        colours = {"mean": (0.4, 0.5, 0.6), "std": (0.3, 0.25, 0.2)}
        fields = {"classes": CLASSES, "image_size": (128, 128), "thresholds": {"D00": 0.3}}
        model = factory.build_detector(ModelMetadata(architecture=name, anchors=anchors, **colours, **fields))
    scales = fill_with_patterns(model.eval())
    save_weights(Path(path), model)
    return scales


@torch.no_grad()
def fill_with_patterns(model):
    """Scale each layer to outputs of about 1, so that the picture neither fades nor saturates on its way."""
    state = model.state_dict()
    scales = dict.fromkeys(state, 2.0**-4)
    for name, tensor in state.items():
        tensor.copy_(parameter(name, tensor.shape, scales[name]))
    names = {layer: f"{name}.weight" for name, layer in model.named_modules()}

    def rescale(layer, inputs, output):
        hooks.pop(layer).remove()  # a head is called once for each level
        name = names[layer]
        unbiased = output - layer.forward(torch.zeros_like(inputs[0]))
        scales[name] *= 2.0 ** -round(math.log2(unbiased.square().mean().sqrt()))
        layer.weight.copy_(parameter(name, layer.weight.shape, scales[name]))
        return layer.forward(*inputs)

    layers = [layer for layer in names if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear)]
    hooks = {layer: layer.register_forward_hook(rescale) for layer in layers}
    model(torch.tensor(np.array(Image.open(PICTURE).resize(model.metadata.image_size[::-1])))[None])
    return scales


def overwrite_tensors(path):
    model = open_model(path)
    fill_with_patterns(model)
    contents = torch.load(path)
    for name, tensor in model.state_dict().items():
        contents["state_dict"][name].copy_(tensor)
    if "training" in contents:
        learner = contents["training"]["learner"]
        for name, tensor in learner["model"].items():
            tensor.copy_(contents["state_dict"][name] * 1.0625)  # the raw weights are not their average
        for index, moments in learner["optimizer"]["state"].items():
            for name, tensor in moments.items():
                if tensor.ndim:
                    values = pattern(f"{index}.{name}", tensor.shape) / 16
                    tensor.copy_(values.square() if name.endswith("_sq") else values)
    torch.save(contents, path)


def outputs_of(weights, picture=PICTURE):
    model = roaddet.load(weights, device="cpu")
    if model.metadata.task == "classification":
        return {"classes": model.classes, "probabilities": model.predict(picture).probabilities.tolist()}
    found = model.predict(picture, threshold=0.001)
    rows = zip(found.names, found.boxes.tolist(), found.scores.tolist(), strict=True)
    return {"classes": model.classes, "thresholds": dict(model.thresholds()), "detections": list(rows)}


def describe_weights(weights):
    metadata = roaddet.load(weights, device="cpu").metadata.model_dump(mode="json")
    return {"weights": str(weights), "metadata": metadata, "outputs": outputs_of(weights)}


def make_portable(run):
    """Take the scratch folder and the host's name out of a run's folder."""
    config = run / "config.yaml"
    config.write_text(config.read_text().replace(f"{Path.cwd()}{os.sep}", ""))
    for number, events in enumerate(sorted(run.glob("tensorboard/events.*"))):
        events.rename(events.with_name(f"events.out.tfevents.{number}.host"))


def write_run(name):
    """Stop a run with Ctrl-C, and let a copy of it finish."""
    unfinished, finished = Path("unfinished", name), Path("finished", name)

    def stop_in_time(optimizer, *_):
        steps.append(optimizer)
        if steps.count(optimizer) == STEPS_BEFORE_STOP and optimizer is steps[0]:
            signal.raise_signal(signal.SIGINT)

    steps = []
    with register_optimizer_step_post_hook(stop_in_time), suppress(KeyboardInterrupt):
        roaddet.train(*RUNS[name].split(), out=unfinished, overwrite=True)
    for file in unfinished.glob("*.pt"):
        overwrite_tensors(file)
    shutil.copytree(unfinished, finished, dirs_exist_ok=True)
    metrics = roaddet.train(resume=finished).metrics
    with (finished / "history.csv").open(encoding="utf-8-sig") as file:
        record = {"command": RUNS[name], "history": list(csv.DictReader(file)), "metrics": metrics}
    record["resumed"] = outputs_of(finished / "last.pt")
    (finished / "last.pt").unlink()
    overwrite_tensors(finished / "best.pt")
    for run in (unfinished, finished):
        make_portable(run)
    return record | describe_weights(finished / "best.pt")


def write_segmented():
    write_new_model(path := made("weights") / "segmented.pt", "cnn", "cnn", (64, 128, 192))
    return describe_weights(path)


def write_fitted(name):
    def first_values(tensor, *_, **__):
        return tensor.data.copy_(pattern("", tensor.shape) * 2 / math.sqrt(tensor[0].numel()))

    with mock.patch("torch.nn.init.kaiming_uniform_", first_values):  # for a stack's untrained member
        run = roaddet.train(*FITTED[name].split())
    weights = shutil.copy(run.weights, made("weights") / f"{name}.pt")
    # Trees answer in steps, and a cascade only where it sees its texture, so one picture shows too little.
    pictures = sorted(Path("boxes/val" if name == "lbp_cascade" else "patches/val").rglob("*.png"))
    outputs = {picture.as_posix(): outputs_of(weights, picture) for picture in pictures}
    return describe_weights(weights) | {"other_outputs": outputs}


def write_export(name, kind):
    export = roaddet.export(
        weights=f"finished/{name}/best.pt", format=kind, out=f"exports/{name}_{kind}", overwrite=True
    )
    return describe_weights(os.path.relpath(export.weights))


def write_combination():
    members = "weights=[finished/roadnet_n/best.pt,exports/roadnet_n_onnx/model.onnx]"
    keys = {"truth": "boxes/val", "tta": "flip", "fit_thresholds": True, "report": False, "overwrite": True}
    weights = os.path.relpath(roaddet.evaluate(members, out="combined", **keys).combination)
    return describe_weights(weights)


def write_survey():
    """Import a drive of geotagged photos. Those of a later drive along the same road are left to import."""
    for drive, month in {"spring": 4, "autumn": 10}.items():
        for number, photo in enumerate(sorted(Path("boxes/val").glob("*.png"))):
            exif = Image.Exif()
            place = {GPS.GPSLatitude: (0, 0, 1), GPS.GPSLongitude: (10, 0, number / 4)}
            exif.get_ifd(IFD.GPSInfo).update(place)
            exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2024:{month:02}:01 08:00:{number:02}"
            Image.open(photo).save(made(f"photos/{drive}") / f"{number}.jpg", quality=30, exif=exif)
    weights = "finished/roadnet_n/best.pt"
    scores = roaddet.load(weights).predict("photos/spring/0.jpg", threshold=0.001).scores
    command = f"weights={weights} threshold={scores[3]:.2f} database=roads.gpkg device=cpu"
    result = roaddet.survey(*command.split(), source="photos/spring")
    return {"command": command, "defects": result.defects, "segments": result.segments}


def write_layout(name, network):
    """Record a weights file as its plain values and each tensor's name, shape and scale."""
    scales = write_new_model(path := made("runs") / f"{name}.pt", name, network)
    contents = torch.load(path, mmap=True)
    tensors = {key: (tensor.shape, scales[key]) for key, tensor in contents.pop("state_dict").items()}
    record = {"contents": contents, "tensors": tensors, "outputs": outputs_of(path)}
    path.unlink()
    return record


def parts(checkout):
    """Yield the name of each record, with the function and arguments that make it."""
    models = {file.stem: yaml.safe_load(file.read_text()) for file in checkout.glob("conf/model/[!_]*.yaml")}
    if "roadnet_n" not in models:  # the first release
        yield "run/d0", write_run, "d0"
    else:
        yield from ((f"run/{name}", write_run, name) for name in ("roadnet_n", "cnn"))
        yield "file/segmented", write_segmented
        yield from ((f"file/{name}", write_fitted, name) for name in FITTED)
        for name in ("roadnet_n", "cnn"):
            yield from ((f"file/{name}_{kind}", write_export, name, kind) for kind in ("onnx", "openvino"))
        yield "file/combination", write_combination
        yield "survey/photos", write_survey
    for name, config in sorted(models.items()):
        if name not in ("lbp_cascade", "stack", "vote"):
            network = "resnet10t" if name == "timm" else config.get("model", config).get("network")
            yield f"layout/{name}", write_layout, name, network


def pack(archive):
    """Leave out `runs`, where the commands wrote what is not kept. The tests are collected from the index."""
    records = sorted(path.relative_to("records").with_suffix("") for path in Path("records").glob("*/*.json"))
    (HERE / f"{checkout.name}.txt").write_text("".join(f"{name.as_posix()}\n" for name in records))
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(Path().rglob("*")):
            if path.is_file() and path.parts[0] != "runs":
                data = path.read_bytes()
                for private in (Path.cwd(), checkout, sys.prefix):
                    assert os.fsencode(private) not in data, f"{path} holds the path {private}"
                entry = tarfile.TarInfo(path.as_posix())  # without owner or date
                entry.size = len(data)
                with path.open("rb") as file:
                    tar.addfile(entry, file)


if __name__ == "__main__":
    checkout, scratch = (Path(each).resolve() for each in sys.argv[1:3])
    sys.path.insert(0, str(checkout))
    import roaddet

    assert Path(roaddet.__file__).is_relative_to(checkout)
    os.chdir(made(scratch))
    if not Path(PICTURE).exists():
        write_data()
    for part, write, *arguments in parts(checkout):
        if not (record := Path("records", f"{part}.json")).exists():
            made(record.parent)
            record.write_text(json.dumps(write(*arguments)))
    pack(HERE / f"{checkout.name}.tar.xz")
