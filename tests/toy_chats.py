"""Small chat templates in the manner of real ones, and models that follow a script under them."""

import copy
import functools
import re

import gramrail
from toy_models import byte_level_tokenizer, function_model

TAGS = ["<tool_call>", "</tool_call>", "<think>", "</think>", "<|python_tag|>"]
REPLY = "assistant:\n"

HERMES = """\
{% if tools %}system: {% for tool in tools %}{{ tool | tojson }}{% endfor %} Reply with
<tool_call>
{"name": ..., "arguments": ...}
</tool_call><|turn|>{% endif %}
{%- for message in messages %}{{ message.role }}:
{{- "\\n" if message.tool_calls else " " }}{{ message.content }}
{%- for call in message.tool_calls -%}
{{ "" if loop.first else "\\n" }}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor -%}
<|turn|>{% endfor %}assistant:{{ "\\n" }}"""

LLAMA = """\
{% if tools %}system: {{ tools | tojson }}<|turn|>{% endif %}
{%- for message in messages %}{% if "tool_calls" in message %}
{%- if message.tool_calls | length != 1 %}{{ raise_exception("one call at a time") }}{% endif %}
{%- set call = message.tool_calls[0].function -%}
assistant: {"name": "{{ call.name }}", "parameters": {{ call.arguments | tojson }}}
{%- else %}{{ message.role }}: {{ message.content }}{% endif -%}
<|turn|>{% endfor %}assistant:{{ "\\n" }}"""

FOREIGN = """\
{% if tools %}[TOOLS]{{ tools | tojson }}{% endif %}
{%- for message in messages %}{{ message.role }}: {{ message.content }}
{%- for call in message.tool_calls -%}
<tool_call>({{ call.function.arguments }}){{ call.function.name }}{% endfor -%}
<|turn|>{% endfor %}assistant:{{ "\\n" }}"""

STRICT = """\
{% for message in messages %}
{%- if message.role != ["user", "assistant"][loop.index0 % 2] -%}
{{ raise_exception("roles must alternate") }}{% endif -%}
{{ message.role }}: {{ message.content }}<|turn|>{% endfor %}assistant:{{ "\\n" }}"""

MAY_THINK = HERMES + "{% if not enable_thinking %}<think></think>{% endif %}"
MUST_THINK = STRICT + "<think>"


@functools.cache
def chat_tokenizer(template, special=True):
    """The tags are single tokens: special ones, or else added text."""
    tokenizer = copy.deepcopy(byte_level_tokenizer())
    tokenizer.add_tokens(TAGS, special_tokens=special)
    tokenizer.add_tokens(['>{"'])
    tokenizer.add_tokens(re.findall(r'<\|(?!turn)[\w"]+\|>', template), special_tokens=special)
    tokenizer.chat_template = template
    return tokenizer


def scripted(template, reply, special=True, shuns=(), then=""):
    """A model that writes `reply` in the longest tokens it can, and ends.

    It never prefers the tokens in `shuns`. Once led astray, it goes on with `then`, if the text
    has reached a start of that after the closing tag.
    """
    tokenizer = chat_tokenizer(template, special)
    vocab = gramrail.Vocabulary.from_tokenizer(tokenizer)
    texts = list(vocab.tokens)
    for name, token in vocab.special_tokens.items():
        texts[token] = name.encode()
    liked = [None if text in map(str.encode, shuns) else text for text in texts]

    def score(ids):
        written = b"".join(texts[token] or b"" for token in ids).rpartition(REPLY.encode())[2]
        script = reply.encode()
        if not script.startswith(written):
            script, written = then.encode(), written.partition(b"</think>")[2]
        rest = script[len(written) :] if script.startswith(written) else b""
        logits = [len(text) if text and rest.startswith(text) else -50 for text in liked]
        logits[tokenizer.eos_token_id] = 0
        return logits

    return function_model(score, tokenizer, max_position_embeddings=4096)


def shown(model):
    """The text of the model's first input."""
    return model.tokenizer.decode(model.hf_model.inputs[0])
