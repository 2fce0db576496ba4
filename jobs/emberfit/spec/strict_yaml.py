"""YAML that refuses repeated keys and documents built to exhaust memory."""

from typing import Any

import yaml

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted with aliases expanded."""


def parse_yaml(document: bytes) -> Any:
    if len(document) > MAX_BYTES:
        raise yaml.YAMLError(f"larger than the limit of {MAX_BYTES:,} bytes")
    _check_depth(document)
    loader = yaml.CSafeLoader(document)
    if (root := loader.get_single_node()) is None:
        return None
    _check_nodes(root)
    return loader.construct_document(root)


def _check_depth(document: bytes) -> None:
    """Look at the events, since building deeply nested nodes overflows the C stack."""
    depth = 0
    for event in yaml.parse(document, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise yaml.YAMLError(f"nested deeper than the limit of {MAX_DEPTH} levels")


def _check_nodes(root: yaml.Node) -> None:
    pending, seen = [root], 1
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [child for pair in node.value for child in pair]
        pending.extend(children)
        if (seen := seen + len(children)) > MAX_VALUES:
            raise yaml.YAMLError(f"more than the limit of {MAX_VALUES:,} values")


def _check_keys(mapping: yaml.MappingNode) -> None:
    keys = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in keys:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {key.value!r} is set twice")
            keys.add(key.value)
