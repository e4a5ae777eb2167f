"""Generated tests try a third of their cases in `make test`, and all of them in `make test-all`."""

from hypothesis import settings


def scaled(count):
    return count if settings.get_current_profile_name() == "thorough" else count // 3


def examples(count):
    return settings(max_examples=scaled(count))
