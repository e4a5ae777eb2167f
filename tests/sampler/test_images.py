"""Images in messages, as users give them."""

import base64
import io
import json
import pickle
import re

import numpy as np
import PIL.Image
import pytest
import torch
from pydantic import BaseModel

import gramrail
from gramrail import Generator, LimitError, Model
from gramrail.sampler import images
from gramrail.sampler.errors import UsageError
from gramrail.sampler.prompts import Prompt
from gramrail.sampler.scenes import plain_ids
from toy_models import random_model, reciting
from toy_vision import picture, stock_inputs, user, vision_model

PLACE = re.escape("prompt[0], content[0]: ")


class Verdict(BaseModel):
    red: bool
    large: bool


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def read(part):
    (image,) = Prompt.read([{"role": "user", "content": [part]}]).images
    return image.picture()


def read_file(data):
    return read({"type": "image", "url": data_url(data)})


@pytest.fixture(scope="module")
def model():
    return Model(*vision_model("llava_next"))


def test_every_shape_of_a_part_gives_the_same_picture(tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := saved(picture(1)))
    for part in [
        {"type": "image", "image": picture(1)},
        {"type": "image", "image": PIL.Image.open(path)},
        {"type": "image", "image": path},
        {"type": "image", "path": path},
        {"type": "image", "url": data_url(data)},
        {"type": "image", "base64": base64.encodebytes(data).decode()},
        {"type": "image_url", "image_url": {"url": data_url(data), "detail": "low"}},
        {"type": "input_image", "image_url": data_url(data)},
    ]:
        assert read(part) == picture(1)


def test_a_string_is_neither_opened_nor_fetched(tmp_path):
    (path := tmp_path / "a.png").write_bytes(saved(picture(1)))
    for text in (str(path), path.as_uri(), "https://example.invalid/a.png"):
        for key in ("image", "path", "url", "image_url"):
            with pytest.raises(UsageError, match=PLACE + ".*no URL is fetched, and no string is"):
                read({"type": "image", key: text})


def test_a_picture_looks_as_a_viewer_shows_it():
    (exif := PIL.Image.Exif())[0x0112] = 6
    turned = read_file(saved(picture(1), exif=exif))
    assert np.array_equal(turned, np.rot90(np.array(picture(1)), -1))
    (ink := PIL.Image.new("RGBA", (2, 1))).putpixel((0, 0), (0, 0, 0, 255))
    for each in (ink, ink.convert("LA"), ink.convert("P")):
        assert np.array(read_file(saved(each))).tolist() == [[[0] * 3, [255] * 3]]
    greys = PIL.Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16))
    assert np.array(read_file(saved(greys)))[0, :, 0].tolist() == [0, 100, 255]
    camera = saved(picture(1), "MPO", save_all=True, append_images=[picture(2, (8, 8))])
    assert read_file(camera).size == picture(1).size


def test_a_damaged_or_missing_image_is_named(tmp_path):
    pages = saved(picture(1), "TIFF", save_all=True, append_images=[picture(2)])
    for source, cause in [
        (data_url(saved(picture(1))[:-200]), "cannot read the image: .*truncated"),
        (data_url(saved(picture(1), "JPEG")[:-100]), "cannot read the image: .*truncated"),
        (data_url(b"%PDF-1.7"), "the image is damaged, or is none of PNG, JPEG"),
        (data_url(saved(picture(1), "EPS")), "the image is damaged, or is none of"),
        (data_url(pages), "the file has several pages"),
        ("data:image/png;base64,@@@@", "cannot read the image: .*base64"),
        (tmp_path / "none.png", "no such image file: .*none.png"),
        (tmp_path, "no such image file"),
        (None, "an image must be a PIL image, a pathlib.Path or a base64 data URL, not None"),
    ]:
        with pytest.raises(UsageError, match=PLACE + cause):
            read({"type": "image", "image": source})


@pytest.mark.filterwarnings("error")
def test_a_huge_image_is_refused_before_it_is_decoded(monkeypatch):
    header = bytearray(saved(picture(1), "BMP"))
    for width, height in [(9_000, 9_000), (12_000, 12_000), (60_000, 60_000), (1, 500)]:
        header[18:26] = np.array([width, height], "<i4").tobytes()
        with pytest.raises(LimitError, match=PLACE + "the image has .*pixels"):
            read_file(header)
    monkeypatch.setattr(images, "_MOST_BYTES", 100)
    with pytest.raises(LimitError, match=PLACE + "the image's file is larger"):
        read_file(saved(picture(1)))


def test_an_image_with_no_place_to_go_is_refused(model):
    asked, (hf_model, processor) = [user(picture(1), "What?")], vision_model("llava_next")
    for blind in (random_model(), Model(hf_model, processor.tokenizer)):
        with pytest.raises(UsageError, match=PLACE + "is an image, and this model reads only text"):
            gramrail.generate(asked, blind)
    with pytest.raises(UsageError, match=PLACE + ".*chat=False"):
        gramrail.generate(asked, model, chat=False)
    with pytest.raises(UsageError, match=r"prompt\[1\]: starts the answer"):
        gramrail.generate([user("Draw."), user(picture(1)) | {"role": "assistant"}], model)
    drops = Model(hf_model, processor)
    drops.tokenizer.chat_template = processor.chat_template.replace("<image>", "")
    with pytest.raises(UsageError, match="template shows 0 of its 1 images"):
        gramrail.generate(asked, drops)


def test_a_placeholder_in_the_users_text_is_no_image(model):
    def count(*parts):
        ids = plain_ids(model.encode_prompt(Prompt.read([user(*parts)]), chat=True))
        return ids.count(model.config.image_token_id)

    assert count("Is <image> a tag?") == 0
    assert count(picture(1), "Is <image> a tag?") == count(picture(1), "Is it?") > 0
    assert "Is <image> a tag?" in Generator(model).render([user(picture(1), "Is <image> a tag?")])


def test_a_tools_result_is_data_unless_it_holds_an_image():
    def result(content):
        return Prompt.read([user("Look."), {"role": "tool", "content": content}])

    found = [{"type": "image", "url": "https://example.invalid/a.png"}]
    assert json.loads(result(found).messages[1]["content"]) == found
    assert len(result(user(picture(1), "A screen.")["content"]).images) == 1


def test_a_picture_gives_a_typed_record_with_its_fields(model):
    asked, processor = [user(picture(1), "Describe it.")], model.processor
    generator = Generator(model, schema=Verdict, max_tokens=60, best_effort=True)
    expected = processor.decode(stock_inputs(processor, asked)["input_ids"][0])
    assert generator.render(asked) == expected
    first, other = generator.batch([asked, [user(picture(2), "Describe it.")]])
    assert isinstance(first.value, Verdict) and "".join(generator.stream(asked)) == first.text
    assert first.fields["/red"].probability != other.fields["/red"].probability
    uncached = Generator(model, schema=Verdict, max_tokens=60, best_effort=True, prefix_cache=False)
    assert pickle.loads(pickle.dumps(uncached(asked))).logprob == pytest.approx(first.logprob)


def test_a_ruled_out_number_may_have_been_read_from_the_image(model):
    reader = reciting("250", after=b"assistant:").hf_model

    def forward(input_ids, use_cache, **pixels):
        return type(reader).forward(reader, input_ids.where(input_ids < known, 0), use_cache)

    known = reader.config.vocab_size
    reader.forward, reader.dtype = forward, torch.float32
    reader.config.image_token_id = model.config.image_token_id
    generator = Generator(Model(reader, model.processor), schema={"type": "integer", "maximum": 99})
    assert generator([user("Invent a price.")]).value <= 99
    with pytest.raises(gramrail.OutputError, match="the model read 250"):
        generator([user(picture(1), "What is the price?")])


def test_searches_tell_two_images_apart(model):
    generator = Generator(model, choices=["yes", "no"], sampler="cars")
    prompts = [[user(picture(seed), "Red?")] for seed in (1, 2)]
    shares = generator.probabilities(prompts)
    assert shares[0]["yes"] != pytest.approx(shares[1]["yes"], rel=0.01)
    for asked in prompts:
        alone = Generator(model, choices=["yes", "no"], sampler="cars", prefix_cache=False)
        assert generator(asked, seed=0).logprob == pytest.approx(alone(asked, seed=0).logprob)


def test_the_words_beside_an_image_are_what_is_quoted(model):
    asked = [user("Ada", picture(1), "Alan")]
    generator = Generator(model, schema=str, grounded=True, max_tokens=20, temperature=1)
    assert all(generator(asked, seed=seed).value in "Ada\nAlan" for seed in range(3))
    with pytest.raises(UsageError, match="needs a user message with text"):
        generator([user(picture(1))])
    filled = gramrail.infill(["a", ..., "c"], model=model, regex="a[xy]c", prompt=asked)
    assert filled.text in ("axc", "ayc")
