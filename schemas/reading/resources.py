"""Finds what a reference points to. Nothing is fetched.

Documents come from the schema itself, the caller's `refs`, the standard metaschemas and, only for
a schema that was read from a file, other files in the folders open to it. A JSON pointer is
followed directly; identifiers and anchors are indexed the first time that a reference needs one.
"""

from __future__ import annotations

import contextlib
import difflib
import functools
import os
import pathlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from ...grammar import GrammarError, Limits
from ...grammar.pointers import unescape_step
from ..loading import folders_open_to, lies_within, load_file, load_schema
from .drafts import (
    UNDECLARED,
    UNDECLARED_WITH_ID,
    VOCABULARIES,
    Draft,
    standard_draft,
    subschemas,
)
from .places import ROOT, Path, malformed, pointer, show, split_path

RECURSIVE_ANCHOR = ""
"""The name under which 2019-09's `$recursiveAnchor` is kept among the dynamic anchors."""

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*(?=:)")
_OLD_DRAFT = re.compile(r"https?://json-schema\.org/draft-0([0-3])/")
_VOCABULARY = re.compile(r"https://json-schema\.org/draft/[\d-]+/vocab/(format|.*)")
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")


class Location(NamedTuple):
    schema: Any
    path: Path
    resource: Resource
    draft: Draft


class Resource:
    """A document, or a subschema with an identifier of its own: what "#" means inside it."""

    def __init__(
        self, schema: Any, path: Path, draft: Draft, parent: Resource | None, source_uri: str
    ) -> None:
        self.schema = schema
        self.path = path
        self.draft = draft
        self.parent = parent
        self.source_uri = source_uri
        """Where the document came from, whatever its identifier says."""
        self.embedded: dict[int, Resource] = {}
        self.indexed = False
        self.anchors: dict[str, Location] = {}
        self.dynamic_anchors: dict[str, Location] = {}
        self._uri: str | None = None

    @property
    def top(self) -> Location:
        return Location(self.schema, self.path, self, self.draft)

    @property
    def uri(self) -> str:
        if self._uri is None:
            base = self.parent.uri if self.parent else self.source_uri
            self._uri = _join(base, _identifier(self.schema, self.draft).partition("#")[0])
        return self._uri

    @property
    def home(self) -> Resource:
        """The outermost resource with this URI; old schemas repeat it before each anchor."""
        resource = self
        while resource.parent and resource.parent.uri == resource.uri:
            resource = resource.parent
        return resource

    @property
    def document(self) -> Resource:
        resource = self
        while resource.parent:
            resource = resource.parent
        return resource

    def enter(self, schema: dict[str, Any], path: Path, draft: Draft) -> Resource:
        """The resource that a subschema belongs to: a new one if it has an identifier."""
        if schema is self.schema or _identifier(schema, draft)[:1] in ("", "#"):
            return self
        if draft.number <= 7 and "$ref" in schema:
            return self
        if id(schema) not in self.embedded:
            self.embedded[id(schema)] = Resource(schema, path, draft, self, self.source_uri)
        return self.embedded[id(schema)]


class _Dangling(Exception):
    """A reference leads nowhere. Looking for a near name is slow, so it waits for `str`."""

    def __init__(self, reason: str, name: str = "", known: Iterable[object] = ()) -> None:
        self.reason, self.name, self.known = reason, name, known

    def __str__(self) -> str:
        candidates = [known for known in islice(self.known, 2000) if isinstance(known, str)]
        close = difflib.get_close_matches(self.name[:100], candidates, n=1, cutoff=0.75)
        return f"{self.reason}; did you mean {show(close[0])}?" if close else self.reason


class Registry:
    """Every document that one schema refers to."""

    def __init__(
        self,
        schema: Any,
        base_uri: str,
        refs: Mapping[str, Any] | None,
        limits: Limits,
        files: dict[str, Any] | None = None,
        folders: Sequence[pathlib.Path] | None = None,
    ) -> None:
        self._files = {} if files is None else files
        self._folders = folders
        if refs and not (isinstance(refs, Mapping) and all(isinstance(uri, str) for uri in refs)):
            raise GrammarError("must be a dict from URI strings to schemas", "refs")
        self._refs = {uri.removesuffix("#"): ref for uri, ref in refs.items()} if refs else {}
        self._limits = limits
        self._by_uri: dict[str, Resource] = {}
        self._custom_drafts: dict[str, Draft] = {}
        self._with_id: dict[Resource, Resource] = {}
        self.root = Resource(schema, ROOT, self.draft_of(schema, ROOT, UNDECLARED), None, base_uri)

    def draft_of(self, schema: Any, path: Path, inherited: Draft) -> Draft:
        if not isinstance(schema, dict) or "$schema" not in schema:
            return inherited
        uri = schema["$schema"]
        if not isinstance(uri, str):
            raise malformed((path, "$schema"), "a URI", uri)
        return standard_draft(uri) or self._custom_draft(uri, (path, "$schema")) or inherited

    def resolve(self, ref: str, resource: Resource, path: Path) -> Location:
        """The target of the reference `ref`, which is written at `path` inside `resource`."""
        try:
            return self._find(ref, resource)
        except _Dangling as dangling:
            reason = dangling
        with contextlib.suppress(_Dangling):
            if resource.draft is UNDECLARED:
                return self._find(ref, self._honouring_id(resource, path))
            # Many draft 4 schemas use `id` as a mere label, and go on pointing from the top.
            if resource.draft.number == 4 and ref.startswith("#/"):
                return self._find(ref, resource.document)
        raise GrammarError(f"cannot resolve {show(ref)}: {reason}", pointer(path))

    def dynamic_anchors(self, resource: Resource) -> dict[str, Location]:
        self._index(resource)
        return resource.home.dynamic_anchors

    def _find(self, ref: str, resource: Resource) -> Location:
        address, _, fragment = ref.partition("#")
        resource = self._resource_at(address, resource) if address else resource.home
        if not fragment:
            return resource.top
        if fragment[0] == "/":
            steps = (unquote(fragment) if "%" in fragment else fragment).split("/")[1:]
            if "~" in fragment or "%" in fragment:
                steps = list(map(unescape_step, steps))
            return self._follow(resource, steps)
        self._index(resource)
        name = unquote(fragment)
        if name not in resource.anchors:
            hint = '; a pointer starts with "#/"' if "/" in name else ""
            raise _Dangling(
                f"no subschema has the anchor {show(name)}{hint}", name, resource.anchors
            )
        return resource.anchors[name]

    def _follow(self, start: Resource, steps: list[str]) -> Location:
        value, path, resource, draft = start.schema, start.path, start, start.draft
        for step in steps:
            if isinstance(value, dict) and step in value:
                value = value[step]
            elif (
                isinstance(value, list | tuple)
                and _ARRAY_INDEX.fullmatch(step)
                and int(step) < len(value)
            ):
                value = value[int(step)]
            else:
                reason = f"{pointer(path)} has no member {show(step)}"
                if start.parent:
                    reason += f' (here "#" means {pointer(start.path)}, which has an identifier)'
                raise _Dangling(reason, step, value if isinstance(value, dict) else ())
            path = (path, step)
            if isinstance(value, dict) and ("$id" in value or "id" in value or "$schema" in value):
                # In a map of names, such as `properties`, these are schemas and not strings.
                if isinstance(value.get("$schema"), str):
                    draft = self.draft_of(value, path, draft)
                resource = resource.enter(value, path, draft)
        return Location(value, path, resource, draft)

    def _honouring_id(self, resource: Resource, path: Path) -> Resource:
        """The resource that holds the keyword at `path`, were `id` to count as `$id` does."""
        resource = resource.document
        if resource not in self._with_id:
            self._with_id[resource] = Resource(
                resource.schema, resource.path, UNDECLARED_WITH_ID, None, resource.source_uri
            )
        steps = [str(step) for step in split_path(path)[1][:-1]]
        return self._follow(self._with_id[resource], steps).resource

    def _resource_at(self, address: str, referrer: Resource) -> Resource:
        uri = _join(referrer.uri, address)
        document = referrer
        while document.uri != uri and document.parent:
            document = document.parent
        if document.uri == uri:
            return document.home
        self._index(document)
        self._index(self.root)
        found = self._by_uri.get(uri) or self._given(uri) or self._metaschema(uri)
        found = found or self._given(address) or self._declared_in_refs(uri)
        found = found or self._file(uri, address, document)
        if found is None:
            raise _Dangling(f"nothing is fetched, so pass {show(uri)} in refs= or --ref")
        return found

    def _add(self, schema: Any, uri: str, source_uri: str, name: str | None = None) -> Resource:
        path = (name or uri,)
        draft = self.draft_of(schema, path, self.root.draft)
        resource = self._by_uri[uri] = Resource(schema, path, draft, None, source_uri)
        return resource

    def _given(self, uri: str) -> Resource | None:
        if uri not in self._refs:
            return None
        if uri in self._by_uri:
            return self._by_uri[uri]
        return self._add(self._loaded_ref(uri), uri, uri)

    def _loaded_ref(self, uri: str) -> Any:
        if uri not in self._files:
            self._files[uri] = load_schema(self._refs[uri], self._limits).schema
        return self._files[uri]

    def _declared_in_refs(self, uri: str) -> Resource | None:
        """A resource in `refs` whose identifier is not the URI that it was given under."""
        for given_uri in self._refs:
            # A broken document matters only if something refers to it.
            with contextlib.suppress(GrammarError):
                if resource := self._given(given_uri):
                    self._index(resource)
        return self._by_uri.get(uri)

    def _metaschema(self, uri: str) -> Resource | None:
        schema = _bundled_metaschema(uri)
        return None if schema is None else self._add(schema, uri, uri)

    def _file(self, uri: str, address: str, document: Resource) -> Resource | None:
        if not self.root.source_uri.startswith("file:"):
            return None
        # Files are often named by the address at which they will be published.
        folder = document.uri[: document.uri.rfind("/") + 1]
        local = uri.removeprefix(folder) if folder and uri.startswith(folder) else address
        uri = uri if uri.startswith("file:") else _join(document.source_uri, local)
        if not uri.startswith("file:///"):
            return None
        if uri == self.root.source_uri:
            return self.root
        if uri in self._by_uri:
            return self._by_uri[uri]
        # Messages travel, so they name a file from the schema's folder.
        name = posixpath.relpath(unquote(uri), posixpath.dirname(unquote(self.root.source_uri)))
        if uri not in self._files:
            path, root = _path_of(uri), _path_of(self.root.source_uri)
            if not lies_within(path, self._folders or folders_open_to(root)):
                raise _Dangling(
                    "it lies outside the schema's folder and the working one;"
                    f" to use it, pass {show(address)} in refs= or --ref"
                )
            if not os.path.isfile(path):
                raise _Dangling(f"there is no file {name}")
            self._files[uri] = load_file(path, self._limits, name)
        return self._add(self._files[uri], uri, uri, name)

    def _index(self, start: Resource) -> None:
        """Records the identifiers and anchors in a resource, and in those inside it."""
        if start.indexed:
            return
        start.indexed = True
        for schema, path, resource, draft in self.walk(start.top):
            if schema is resource.schema:
                resource.indexed = True
                self._by_uri.setdefault(resource.uri, resource.home)
            for name, dynamic in _anchors(schema, draft, schema is resource.schema):
                location = Location(schema, path, resource, draft)
                resource.home.anchors.setdefault(name, location)
                if dynamic:
                    resource.home.dynamic_anchors.setdefault(name, location)

    def walk(self, start: Location) -> Iterator[Location]:
        """Each subschema written at or under `start` once, used or not, in document order."""
        seen = set()
        stack = [start] if isinstance(start.schema, dict) else []
        while stack:
            schema, path, resource, draft = location = stack.pop()
            if id(schema) in seen:
                continue
            seen.add(id(schema))
            yield location
            for child, at in reversed(list(subschemas(schema, path))):
                try:
                    own = self.draft_of(child, at, draft)
                except GrammarError:
                    continue  # the reader refuses it if it is ever used
                stack.append(Location(child, at, resource.enter(child, at, own), own))

    def _custom_draft(self, uri: str, path: Path) -> Draft | None:
        """The draft of a metaschema in `refs`, cut down to its `$vocabulary`."""
        if old := _OLD_DRAFT.match(uri):
            raise GrammarError(f"draft {old[1]} is not supported; use 4 or later", pointer(path))
        uri = uri.removesuffix("#")
        if uri not in self._refs or uri in self._custom_drafts:
            return self._custom_drafts.get(uri)
        metaschema = self._loaded_ref(uri)
        if not isinstance(metaschema, dict):
            return None
        draft = standard_draft(str(metaschema.get("$schema"))) or UNDECLARED
        if draft.number >= 2019 and isinstance(metaschema.get("$vocabulary"), dict):
            names = set()
            for vocabulary, required in metaschema["$vocabulary"].items():
                known = _VOCABULARY.match(str(vocabulary))
                if known and known[1] in VOCABULARIES:
                    names.add(known[1])
                elif required:
                    cause = f"its metaschema requires the unknown vocabulary {show(vocabulary)}"
                    raise GrammarError(cause, pointer(path))
            draft = draft.with_vocabularies(frozenset(names))
        self._custom_drafts[uri] = draft
        return draft


def _identifier(schema: Any, draft: Draft) -> str:
    if isinstance(schema, dict):
        for keyword in draft.id_keywords:
            if isinstance(identifier := schema.get(keyword), str):
                return identifier
    return ""


def _anchors(schema: dict[str, Any], draft: Draft, at_top: bool) -> Iterator[tuple[str, bool]]:
    """The anchors that a subschema declares, and whether each is dynamic."""
    fragment = _identifier(schema, draft).partition("#")[2]
    if fragment and (draft.number <= 7 or not draft.declared):
        yield fragment, False
    if draft.number >= 2019 and isinstance(name := schema.get("$anchor", 0), str):
        yield name, False
    if draft.has("$dynamicRef") and isinstance(name := schema.get("$dynamicAnchor", 0), str):
        yield name, True
    if draft.has("$recursiveRef") and at_top and schema.get("$recursiveAnchor") is True:
        yield RECURSIVE_ANCHOR, True


def _join(base: str, address: str) -> str:
    if not address or not base or _SCHEME.match(address):
        return address or base
    scheme = _SCHEME.match(base)
    try:
        if scheme and scheme[0] != "file" and base.startswith("/", scheme.end() + 1):
            # urljoin leaves the schemes that it does not know alone.
            joined = urljoin("http" + base[scheme.end() :], address)
            return scheme[0] + joined.removeprefix("http")
        return urljoin(base, address)
    except ValueError:
        return address


def _path_of(uri: str) -> pathlib.Path:
    from urllib.request import url2pathname  # slow to import

    return pathlib.Path(url2pathname(uri.removeprefix("file://")))


@functools.lru_cache(maxsize=32)
def _bundled_metaschema(uri: str) -> Any:
    address = uri.partition("://")[2]
    if not address.startswith("json-schema.org/"):
        return None
    # Imported late because it is slow; jsonschema depends on it.
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    found = REGISTRY.get(f"http://{address}") or REGISTRY.get(f"https://{address}")
    return found.contents if found else None
