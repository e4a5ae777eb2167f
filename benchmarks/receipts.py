"""Reads the fields of rendered receipts with a vision-language model, and counts the right ones.

    python benchmarks/receipts.py --count 20

The unconstrained lane is transformers' `generate` on the same messages. Both are greedy.
"""

import argparse
import datetime
import json
import random
import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from typing import Any

from PIL import Image, ImageDraw, ImageFont
from pydantic import BaseModel, ValidationError

import gramrail

SHOPS = ["Corner Bakery", "Green Grocer", "Harbour Cafe", "Maple Market", "Sunrise Deli"]
CASHIERS = ["Ada", "Bruno", "Chen", "Dana", "Emil", "Farah"]
GOODS = ["Bread", "Milk", "Coffee", "Apples", "Cheese", "Soup", "Tea", "Eggs"]
QUESTION = "Read this receipt. Give its shop, date, cashier and total as JSON."


class Receipt(BaseModel):
    shop: str
    date: datetime.date
    cashier: str
    total: Decimal


def rendered(seed: int) -> tuple[Image.Image, Receipt]:
    rng = random.Random(seed)
    prices = {name: Decimal(rng.randrange(99, 2000)).scaleb(-2) for name in rng.sample(GOODS, 3)}
    receipt = Receipt(
        shop=rng.choice(SHOPS),
        date=datetime.date(2024, 1, 1) + datetime.timedelta(rng.randrange(700)),
        cashier=rng.choice(CASHIERS),
        total=sum(prices.values()),
    )
    rows = [("Date:", receipt.date), ("Cashier:", receipt.cashier), ("", ""), *prices.items()]
    rows += [("", ""), ("Total:", receipt.total)]
    image = Image.new("RGB", (512, 512), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(30)
    draw.text((256, 50), receipt.shop, "black", ImageFont.load_default(40), anchor="mm")
    for number, (label, value) in enumerate(rows):
        draw.text((60, 110 + 45 * number), label, "black", font)
        draw.text((452, 110 + 45 * number), str(value), "black", font, anchor="ra")
    return image.rotate(rng.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor="white"), receipt


def unconstrained(model: gramrail.Model, messages: list[Any]) -> dict[str, Any]:
    """The first JSON object of its answer, with the keys in lower case."""
    inputs = model.processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    ).to(model.device)
    ids = model.weights().generate(**inputs, max_new_tokens=80, do_sample=False)
    text = model.tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :])
    print(f"  unconstrained: {text!r}")
    with suppress(ValueError):
        found = json.JSONDecoder().raw_decode(re.sub(r"^[^{]*", "", text))[0]
        return {key.lower(): value for key, value in found.items()}
    return {}


def marks(found: dict[str, Any], right: Receipt) -> Counter[str]:
    """A field is right if its type reads it as the printed value."""
    counts = Counter[str]()
    for name in Receipt.model_fields:
        with suppress(ValidationError):
            counts[name] = Receipt(**{**dict(right), name: found.get(name)}) == right
    counts["whole records"] = counts.total() == len(Receipt.model_fields)
    with suppress(ValidationError):
        counts["valid records"] = bool(Receipt(**found))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first receipt")
    arguments = parser.parse_args()
    model = gramrail.load(arguments.model)
    model.processor.image_processor.do_image_splitting = False
    generator = gramrail.Generator(model, schema=Receipt, max_tokens=80)
    ours, theirs, work = Counter[str](), Counter[str](), Counter[str]()
    for seed in range(arguments.first, arguments.first + arguments.count):
        image, right = rendered(seed)
        parts = [{"type": "image", "image": image}, {"type": "text", "text": QUESTION}]
        messages = [{"role": "user", "content": parts}]
        print(right.model_dump_json())
        try:
            result = generator(messages)
            print(f"  gramrail: {result.value.model_dump_json()}")
            ours += marks(dict(result.value), right)
            work.update(tokens=result.stats.tokens, passes=result.stats.model_passes)
        except gramrail.OutputError as error:
            print(f"  gramrail: {error}")
        theirs += marks(unconstrained(model, messages), right)
    for name in (*Receipt.model_fields, "whole records", "valid records"):
        print(f"{name}: {ours[name]} with gramrail, {theirs[name]} unconstrained")
    print(f"gramrail wrote {work['tokens']} tokens in {work['passes']} passes")


if __name__ == "__main__":
    main()
