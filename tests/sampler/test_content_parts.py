"""Templates that read a content as a list of parts, against transformers' rendering of such."""

import pytest

from gramrail import Generator
from gramrail.integration.prefills import turn_openings
from toy_chats import chat_tokenizer
from toy_models import function_model

EACH = "{% for message in messages %}{{ message.role }}: BODY<|turn|>{% endfor %}assistant:"
LOOP = "{% for part in message.content %}{% if part.type == 'text' %}{{ part.text }}{% endif %}"
BODIES = {
    "a loop": LOOP + "{% endfor %}",
    "a filter": "{{ message.content | selectattr('type', 'eq', 'text') | join(attribute='text') }}",
    "the first part": "{{ message.content[0]['text'] }}",
    "a sum that fails": "{{ message.content[0]['text'] + '' }}",
}
TURNS = [("system", "Be brief."), ("user", "Ada?"), ("assistant", ""), ("user", "Is Alan 41?")]


def rendered(template, messages):
    model = function_model(lambda ids: [0], chat_tokenizer(template))
    return Generator(model).render(messages)


@pytest.mark.parametrize("body", BODIES)
def test_a_template_that_needs_parts_keeps_the_text(body):
    template = EACH.replace("BODY", BODIES[body])
    listed = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in TURNS]
    expected = chat_tokenizer(template).apply_chat_template(listed, tokenize=False)
    assert "Is Alan 41?" in expected
    assert rendered(template, [{"role": role, "content": text} for role, text in TURNS]) == expected
    assert rendered(template, listed) == expected


def test_each_role_gets_the_shape_that_the_template_reads():
    body = "{% if message.role == 'system' %}{{ message.content }}{% else %}BODY{% endif %}"
    template = EACH.replace("BODY", body.replace("BODY", BODIES["a loop"]))
    messages = [{"role": role, "content": text} for role, text in TURNS[:2]]
    assert rendered(template, messages) == "system: Be brief.<|turn|>user: Ada?<|turn|>assistant:"


def test_the_opening_of_a_turn_is_found_in_a_template_that_needs_parts():
    template = "{% for message in messages %}[INST] " + BODIES["a loop"] + " [/INST]{% endfor %}"
    assert turn_openings(chat_tokenizer(template)) == ["[/INST]"]
