def autocode_other_value(value: object, depth: int = 0) -> object:
    """Returns a value of the same type and shape that is not equal to `value`, so that only a comparison notices."""
    if value is None or callable(value) or depth > 3:
        return value
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, float)):
        return -7 - abs(value)
    if isinstance(value, (str, bytes)):
        return ("?" if isinstance(value, str) else b"?") * (len(value) or 1)
    if isinstance(value, dict):
        return {key: autocode_other_value(part, depth + 1) for key, part in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)) and type(value).__module__ == "builtins":
        return type(value)(autocode_other_value(part, depth + 1) for part in value)
    if not getattr(value, "__dict__", None):
        return None
    other = __import__("copy").copy(value)
    if other is value:
        return None
    vars(other).update({key: autocode_other_value(part, depth + 1) for key, part in vars(value).items()})
    return other


def autocode_other_shape(value: object, argument: object) -> object:
    """Returns the function's own argument if that could pass for `value`, and else something of another size."""
    if isinstance(value, bool):
        return False
    if isinstance(value, (int, float)):
        return 2 * abs(value) + 97
    if type(value) not in (str, bytes, list, tuple, set, frozenset, dict):
        return 1
    if type(argument) is type(value) and argument != value:
        return argument
    if isinstance(value, (str, bytes)):
        return value * 2 or 1
    return type(value)() if value else [1]


def autocode_lost_value(_: object) -> int:
    return 1
