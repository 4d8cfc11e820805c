"""The subset of JSON Schema that OpenAI's strict mode takes, and whether a value fits such a schema."""

from exchange import require

KEYWORDS = {
    *("$defs", "$ref", "$schema", "definitions", "title", "description", "type", "enum", "const", "anyOf"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("pattern", "format", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
TYPES = {
    "object": {dict},
    "array": {list},
    "string": {str},
    "integer": {int},
    "number": {int, float},
    "boolean": {bool},
    "null": {type(None)},
}


def check(schema):
    require(schema.get("type") == "object" and "anyOf" not in schema, "Invalid schema: the root must be an object.")
    check_node(schema, "#", schema)


def check_node(node, at, root):
    def rule(condition, problem):
        require(condition, f"Invalid schema at {at}: {problem}.")

    rule(isinstance(node, dict), "a schema must be an object")
    rule(node.keys() <= KEYWORDS, f"{sorted(node.keys() - KEYWORDS)} is not permitted")
    if "$ref" in node:
        rule(len(node) == 1, "$ref cannot have other keywords beside it")
        rule(resolve(node["$ref"], root) is not None, "$ref leads nowhere")
        return
    rule("type" in node or "anyOf" in node, "a schema must have a type")
    rule(set(types_of(node)) <= TYPES.keys(), "the type is unknown")
    rule("format" not in node or node["format"] in FORMATS, f"{node.get('format')} is not a valid format")
    if "object" in types_of(node):
        rule(node.get("additionalProperties") is False, "additionalProperties must be false")
        rule(set(node.get("required", [])) == node.get("properties", {}).keys(), "every key must be required")
    if "array" in types_of(node):
        rule("items" in node, "an array must have items")
        check_node(node["items"], f"{at}/items", root)
    for group in ("properties", "$defs", "definitions"):
        for name, child in node.get(group, {}).items():
            check_node(child, f"{at}/{group}/{name}", root)
    for index, child in enumerate(node.get("anyOf", [])):
        check_node(child, f"{at}/anyOf/{index}", root)


def fits(value, node, root):
    """Judges shape alone: types, keys and enumerations."""
    if "$ref" in node:
        return fits(value, resolve(node["$ref"], root), root)
    if "anyOf" in node:
        return any(fits(value, choice, root) for choice in node["anyOf"])
    if not any(type(value) in TYPES[name] for name in types_of(node)):
        return False
    if isinstance(value, dict):
        properties = node.get("properties", {})
        return value.keys() == properties.keys() and all(fits(value[key], properties[key], root) for key in value)
    if isinstance(value, list):
        return all(fits(item, node["items"], root) for item in value)
    return value in node.get("enum", [node.get("const", value)])


def types_of(node):
    names = node.get("type", [])
    return [names] if isinstance(names, str) else names


def resolve(reference, root):
    node = root
    for name in reference.split("/")[1:]:
        node = node.get(name) if node else None
    return node
