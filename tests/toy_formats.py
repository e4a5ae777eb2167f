"""A small chat template for each way of calling tools and of thinking."""

import json

from toy_chats import REPLY, chat_tokenizer, scripted


def toy(calls="", answer="{{ m.content }}", thought="", prompt="", macros=""):
    """Each piece is a part of the assistant's message `m`. `prompt` ends the prompt."""
    return (
        macros + "{% if tools %}system: {{ tools | tojson }}<|turn|>{% endif %}"
        "{% for m in messages %}{% if m.role != 'assistant' %}"
        "{{ m.role }}{{ ' ' + m.tool_call_id if m.tool_call_id }}: {{ m.content }}"
        "{% else %}assistant:{{ '\\n' }}{% if m.thinking %}" + thought + "{% endif %}"
        "{% if m.tool_calls %}" + calls + "{% else %}" + answer + "{% endif %}{% endif %}<|turn|>"
        "{% endfor %}{% if add_generation_prompt %}assistant:{{ '\\n' }}" + prompt + "{% endif %}"
    )


def each_call(text, between=""):
    start = "{% for c in m.tool_calls %}{% set f = c.function %}"
    return start + "{{ '" + between + "' if not loop.first }}" + text + "{% endfor %}"


def each_argument(text, between=""):
    start = "{% for k, v in f.arguments.items() %}"
    return start + "{{ '" + between + "' if not loop.first }}" + text + "{% endfor %}"


_BARE = "{{ v if v is string else v | tojson }}"
_GEMMA_VALUE = """{% macro value(v) %}{% if v is string %}<|"|>{{ v }}<|"|>
{%- elif v is mapping %}{{ '{' }}{% for k, x in v | dictsort %}{{ ',' if not loop.first }}
{{- k }}:{{ value(x) }}{% endfor %}}
{%- elif v is sequence %}[{% for x in v %}{{ ',' if not loop.first }}{{ value(x) }}{% endfor %}]
{%- else %}{{ v | tojson }}{% endif %}{% endmacro %}"""
_NESTED_VALUE = """{% macro value(v) %}{% if v is string %}{{ v }}
{%- elif v is mapping %}{% for k, x in v.items() %}<|x|><{{ k }}>{{ value(x) }}<|x|></{{ k }}>
{%- endfor %}{% elif v is sequence %}{% for x in v %}<|x|><item>{{ value(x) }}<|x|></item>
{%- endfor %}{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"""

WITH_IDS = toy(
    "{{ m.content }}"
    + each_call(
        "{{ raise_exception('ids have nine characters') if c.id | length != 9 }}"
        "<|calls|>{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}"
    )
)
NAMED_IDS = toy(each_call("<|call|>{{ c.id }}<|with|>{{ f.arguments | tojson }}<|done|>"))
ADDRESSED = toy(
    "{{ '>>>all\\n' + m.content if m.content }}"
    + each_call("{{ '>>>' + f.name + '\\n' + f.arguments }}"),
    answer=">>>all\n{{ m.content }}",
    prompt=">>>",
)
BRACKETED = toy(
    "<|action|>["
    + each_call(
        '{"n": "{{ loop.index0 }}", "tool": "{{ f.name }}", "with": {{ f.arguments | tojson }}}',
        ", ",
    )
    + "]<|done|>",
    answer="<|text|>{{ m.content }}<|over|>",
    thought="<|think|>{{ m.thinking }}<|thought|>",
)
CHANNELS = toy(
    "{% set f = m.tool_calls[0].function %} to=functions.{{ f.name }}"
    "<|channel|>commentary json<|message|>{{ f.arguments | tojson }}",
    answer="<|channel|>final<|message|>{{ m.content }}",
    thought="<|channel|>analysis<|message|>{{ m.thinking }}<|pause|><|start|>assistant",
)
TAGS = toy(
    "{{ m.content }}"
    + each_call(
        "<tool_call>\n<function={{ f.name }}>\n"
        + each_argument("<parameter={{ k }}>\n" + _BARE + "\n</parameter>\n")
        + "</function>\n</tool_call>",
        "\\n",
    ),
    thought="<think>\n{{ m.thinking }}\n</think>\n\n",
    prompt="<think>\n{{ '' }}",
)
TYPED_TAGS = toy(
    each_call(
        '<|m|>invoke name="{{ f.name }}">'
        + each_argument('<arg name="{{ k }}" string="{{ v is string }}">' + _BARE + "</arg>")
        + "</invoke>"
    )
)
REPR_TAGS = toy(
    each_call("<call>{{ f.name }}" + each_argument("<k>{{ k }}</k><v>{{ v }}</v>") + "</call>")
)
NESTED_TAGS = toy(
    each_call('<|x|><invoke name="{{ f.name }}">{{ value(f.arguments) }}<|x|></invoke>'),
    macros=_NESTED_VALUE,
)
PYTHON = toy(
    "{{ m.content }}<|call|>["
    + each_call("{{ f.name }}(" + each_argument("{{ k }}={{ '%r' | format(v) }}", ", ") + ")", ", ")
    + "]<|done|>"
)
GEMMA = toy(
    each_call("<|call|>call:{{ f.name }}{{ value(f.arguments) }}<|done|>"),
    thought="{% if m.tool_calls %}<|channel|>thought\n{{ m.thinking }}\n<|over|>{% endif %}",
    prompt="{% if not enable_thinking %}<|channel|>thought\n<|over|>{% endif %}",
    macros=_GEMMA_VALUE,
)
IN_PARTS = toy(
    answer="{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
    "{{ '[THINK]' + p.thinking + '[/THINK]' if p.type == 'thinking' else p.text }}"
    "{% endfor %}{% endif %}"
)

AS_JSON = {
    "ids": WITH_IDS,
    "named ids": NAMED_IDS,
    "addressed": ADDRESSED,
    "bracketed": BRACKETED,
    "channels": CHANNELS,
}
OTHERWISE = {
    "tags": TAGS,
    "typed tags": TYPED_TAGS,
    "repr tags": REPR_TAGS,
    "nested tags": NESTED_TAGS,
    "python": PYTHON,
    "gemma": GEMMA,
}


def rendered(template, calls=(), **message):
    """What the template itself writes for one message of the assistant."""
    listed = [
        {
            "id": f"functions.{name}:{number}" if template is NAMED_IDS else f"abcdefgh{number}",
            "function": {
                "name": name,
                "arguments": json.dumps(each, ensure_ascii=False)
                if template is ADDRESSED
                else each,
            },
        }
        for number, (name, each) in enumerate(calls)
    ]
    messages = [{"role": "assistant", "content": "", "tool_calls": listed, **message}]
    text = chat_tokenizer(template).apply_chat_template(messages, tokenize=False)
    return text.removeprefix(REPLY).removesuffix("<|turn|>")


ALL = AS_JSON | OTHERWISE
STOP = {"properties": {"at": {"type": "string"}}, "type": "object", "required": ["at"]}
PARAMETERS = {
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "maximum": 9},
        "dry": {"type": "boolean"},
        "stops": {"type": "array", "items": STOP},
    },
    "required": ["city"],
}
TOOLS = [{"name": "trip", "parameters": PARAMETERS}, {"name": "trip_home"}]
TRIP = ("trip", {"days": 3, "city": 'Å\'s "12"\n<b>,', "dry": False, "stops": [{"at": "7"}]})


def closed(template):
    """The empty thought with which a prompt ends."""
    return {TAGS: "<think>\n\n</think>\n\n", GEMMA: "<|channel|>thought\n<|over|>"}.get(
        template, ""
    )


def model_for(template, calls, **message):
    return scripted(template, closed(template) + rendered(template, calls, **message))
