"""Reads YAML that a person wrote into plain data, and remembers the line of every key.

Scalars stay text, exactly as typed, for the model to convert: YAML itself would turn the version
3.10 into 3.1 and the mode 0755 into a number.
"""

import re
from dataclasses import dataclass, field

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

MOST_BYTES = 64 * 1024
MOST_DEPTH = 12
MOST_VALUES = 10_000

Place = tuple[str | int, ...]


class Mistake(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.line = line


@dataclass
class Document:
    data: object = None
    lines: dict[Place, int] = field(default_factory=dict)
    _values: int = 0
    _characters: int = 0

    def line(self, place: Place) -> int:
        """The line of `place`, or of the nearest thing around it that was written."""
        return self.lines.get(place) or (self.line(place[:-1]) if place else 1)

    def _plain(self, node: Node, place: Place, depth: int) -> object:
        self._values += 1
        self._characters += len(node.value)
        if depth > MOST_DEPTH:
            raise Mistake(f"it is nested more than {MOST_DEPTH} deep", _line(node))
        if self._values > MOST_VALUES or self._characters > 4 * MOST_BYTES:
            raise Mistake("it holds too much once its aliases are expanded", _line(node))
        if not str(node.tag).startswith("tag:yaml.org,2002:"):
            raise Mistake("a value that starts with `!` needs quotes around it", _line(node))
        if isinstance(node, ScalarNode):
            return None if _is_null(node) else _text(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, place, depth + 1)
        items = [item for item in node.value if not _is_null(item)]
        self._values += len(node.value) - len(items)
        self.lines |= {(*place, index): _line(item) for index, item in enumerate(items)}
        return [self._plain(item, (*place, index), depth + 1) for index, item in enumerate(items)]

    def _mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, object]:
        own: dict[str, object] = {}
        merged: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise Mistake("a value that starts with `{` needs quotes around it", _line(key))
            name = _text(key)
            if name in own:
                first = self.lines[*place, name]
                raise Mistake(f"`{name[:60]}` is already set on line {first}", _line(key))
            if name != "<<":
                self.lines[*place, name] = _line(key)
                own[name] = self._plain(value, (*place, name), depth)
                continue
            sources = self._plain(value, (*place, name), depth)
            for source in sources if isinstance(sources, list) else [sources]:
                if not isinstance(source, dict):
                    raise Mistake("`<<` can only merge keys and values", _line(key))
                merged = source | merged
        return merged | own


def read_yaml(data: bytes) -> Document:
    if len(data) > MOST_BYTES:
        raise Mistake(f"it is larger than {MOST_BYTES // 1024} KB")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MOST_DEPTH
    yaml.composer.warn_double_anchors = False
    try:
        nodes = [node for node in yaml.compose_all(data) if not _is_null(node)]
    except MarkedYAMLError as error:
        raise _pasted_space(data) or _syntax_mistake(error) from None
    except (YAMLError, ValueError, AssertionError) as error:
        raise Mistake(f"it is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    if len(nodes) > 1:
        raise Mistake("a second YAML document starts here, and only one is read", _line(nodes[1]))
    document = Document()
    document.data = document._plain(nodes[0], (), 0) if nodes else {}
    return document


def _pasted_space(data: bytes) -> Mistake | None:
    """Text copied from a web page looks right, and gets an error that explains nothing."""
    if not (found := re.search(rb"(?m)(^ *|[:-])\xc2\xa0", data)):
        return None
    line = data.count(b"\n", 0, found.end()) + 1
    return Mistake("a no-break space stands where YAML needs an ordinary one", line)


def _syntax_mistake(error: MarkedYAMLError) -> Mistake:
    problem = str(error.problem or error.context)
    if "depth" in problem:
        problem = f"it is nested more than {MOST_DEPTH} deep"
    elif "'\\t'" in problem:
        problem = "YAML is indented with spaces, not tabs"
    elif "mapping values are not allowed" in problem:
        problem = "check the indentation, and put quotes around a value that holds `: `"
    elif "alias" in f"{error.context} {problem}":
        problem += "; a value that starts with `*` needs quotes around it"
    elif error.context and error.context_mark:
        problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
    mark = error.problem_mark or error.context_mark
    return Mistake(problem, mark.line + 1 if mark else None)


def _is_null(node: Node) -> bool:
    return str(node.tag) == "tag:yaml.org,2002:null"


def _text(node: ScalarNode) -> str:
    if "\0" in node.value:
        raise Mistake("a value holds a NUL character", _line(node))
    return str(node.value)


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
