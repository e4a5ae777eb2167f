"""Generated tests try a quarter of their cases in `make test`, and all in `make test-all`."""

from hypothesis import settings


def scaled(count):
    return count if settings.get_current_profile_name() == "thorough" else max(count // 4, 1)


def examples(count):
    return settings(max_examples=scaled(count))
